//! Set-up, its cache, monorepos, and what a job asks of a host.

use std::os::unix::fs::PermissionsExt;

use tokio::process::Command;

use super::isolation::last_transcript;
use super::proof::{add, assert_proven};
use crate::harness::*;

#[tokio::test]
async fn a_monorepo_gets_a_proven_fix_in_each_package() {
    let package = |name: &str, needs: &str| {
        format!(
            r#"{{"name": "@shop/{name}", "type": "module", "main": "src/index.ts", "scripts": {{"test": "vitest run"}}, "dependencies": {{{needs}}}}}"#
        )
    };
    let vitest = |name: &str, check: &str| {
        format!(
            "import {{ expect, test }} from 'vitest';\nimport * as it from './index';\ntest('{name}', () => {check});\n"
        )
    };
    let world = World::of(&[
        (".gitignore", "node_modules\n.venv\n"),
        ("package.json", r#"{"private": true, "devDependencies": {"vitest": "5", "vite": "8"}}"#),
        ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
        ("packages/rates/package.json", &package("rates", "")),
        ("packages/rates/src/index.ts", "const RATES: Record<string, number> = { DE: 5 };\nexport const cost = (country: string): number => RATES[country];\n"),
        ("packages/rates/src/index.test.ts", &vitest("germany", "expect(it.cost('DE')).toBe(5)")),
        ("packages/cart/package.json", &package("cart", r#""@shop/rates": "workspace:*""#)),
        ("packages/cart/src/index.ts", "import { cost } from '@shop/rates';\nexport const total = (sum: number): number => sum + cost('DE');\n"),
        ("packages/cart/src/index.test.ts", &vitest("total", "expect(it.total(1)).toBe(6)")),
        ("services/api/pyproject.toml", "[project]\nname = 'api'\nversion = '1'\nrequires-python = '>=3.9'\n[dependency-groups]\ndev = ['pytest']\n[tool.pytest.ini_options]\npythonpath = ['.']\n"),
        ("services/api/labels.py", "def label(name):\n    return name.upper()\n"),
        ("services/api/tests/test_labels.py", "from labels import label\ndef test_upper():\n    assert label('a') == 'A'\n"),
    ])
    .await;
    // Made here, because lock files name the registry that they came from.
    let mut lock = Command::new("sh");
    lock.args(["-ec", "pnpm install --lockfile-only; cd services/api; uv lock"]).current_dir(&world.repository.0);
    let locked = Ran::from(lock.env("PATH", &world.variables["PATH"])).await;
    assert_eq!(locked.code, 0, "{}{}", locked.stdout, locked.stderr);
    world.repository.commit(&[]);

    let in_typescript = add("packages/rates/src/abroad.test.ts", &vitest("abroad", "expect(it.cost('NZ')).toBe(20)"))
        + "sed -i 's/RATES.country./& ?? 20/' packages/rates/src/index.ts";
    let in_python = add("services/api/tests/test_labels.py", "def test_none():\n    assert label(None) == ''")
        + "sed -i \"s/name.upper/(name or '').upper/\" services/api/labels.py";
    // The TypeScript fix runs its package and the one that depends on it. The Python fix runs only its own.
    for (report, agent, new_test, old_tests) in [
        ("The cost for a country is undefined", in_typescript, "packages/rates: src/abroad.test.ts::abroad", 2),
        ("A label without a name crashes", in_python, "services/api: tests.test_labels::test_none", 1),
    ] {
        let ran = world.json(&["fix", report, "--repo=project", "--agent-command", &agent]).await;
        let proof = &ran.value()["proof"];
        assert_eq!(
            (&proof["new_tests"][0], &proof["old_tests"]),
            (&new_test.into(), &old_tests.into()),
            "{}",
            ran.stderr
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn set_up_is_cached_by_lock_file_unless_it_may_build_the_source() {
    let world = World::new("").await.with_toolchains();
    let sets_up = async |files: &[(&str, &str)]| {
        world.repository.commit(files);
        assert_proven(&world, &honest_fix()).await["stderr"].to_string().contains("... running `")
    };
    let policy = |setup: &str| format!("setup = '{setup}'\ntest = 'python3 -m unittest'");
    assert!(sets_up(&[(".roost/policy.toml", &policy("npm install --no-package-lock")), ("package.json", "{}")]).await);
    assert!(!sets_up(&[("shop/other.py", "")]).await);
    assert!(sets_up(&[("package.json", "{ }")]).await);

    assert!(sets_up(&[(".roost/policy.toml", &policy("sleep 0.1; cp -r shop built"))]).await);
    assert!(sets_up(&[("shop/other.py", "changed = True")]).await);
}

#[tokio::test]
async fn toolchains_in_the_home_folder_are_shown_and_their_credentials_are_not() {
    let mut world = World::new("[fixer]\nretries = 0").await;
    let home = Repository(world.path("home"));
    let folders = [".nvm/versions/node/v22/bin", ".pyenv/shims", ".cargo/bin", ".local/share/uv/python/3.13/bin"];
    for (number, folder) in folders.iter().enumerate() {
        home.write(&format!("{folder}/tool{number}"), format!("#!/bin/sh\necho found {number}"));
        std::fs::set_permissions(home.0.join(format!("{folder}/tool{number}")), PermissionsExt::from_mode(0o755))
            .unwrap();
        world.set("PATH", format!("{}:{}", home.0.join(folder).display(), world.variables["PATH"]));
    }
    home.write(".cargo/credentials.toml", "made-up");
    world
        .fix_with(&format!(
            "tool0; tool1; tool2; tool3; ls $UV_PYTHON_INSTALL_DIR; cat {}/.cargo/credentials.toml",
            home.0.display()
        ))
        .await;
    let found = last_transcript(&world).await;
    assert_has(&found, "found 0\nfound 1\nfound 2\nfound 3\n3.13");
    assert_lacks(&found, "made-up");
    world.finish().await;
}

#[tokio::test]
async fn a_registry_token_reaches_set_up_alone_and_is_not_kept() {
    let mut world = World::new("[sandbox]\nsetup_variables = ['NPM_TOKEN', 'GOPRIVATE']\n[fixer]\nretries = 0").await;
    world.set("NPM_TOKEN", "made-up-registry-token");
    world.set("GOPRIVATE", "git.shop.test/team");
    world.set("PIP_INDEX_URL", "https://made-up-token-in-the-users-place@pip.shop.test");
    let setup = r#"--setup=[ ${#NPM_TOKEN} = 22 ] && echo "token=$NPM_TOKEN" > ~/.npmrc && echo "kept $GOPRIVATE" > ~/installed && echo "$PIP_INDEX_URL" > ~/pip.conf"#;
    world.roost(&["fix", "NZ crashes", "--repo=shop", setup, "--agent-command=env; cat ~/installed ~/.npmrc"]).await;
    let found = last_transcript(&world).await;
    assert_has(&found, "kept");
    assert_lacks(&found, "made-up");

    let failed = world
        .roost(&[
            "fix",
            "NZ crashes",
            "--repo=shop",
            "--setup=echo denied for $NPM_TOKEN; false",
            "--agent-command=true",
        ])
        .await;
    assert_has(&failed.stderr, "denied for [token]");
    let cached = walkdir::WalkDir::new(world.path("data/sandbox/layers/environments"))
        .into_iter()
        .flatten()
        .flat_map(|file| std::fs::read_to_string(file.path()));
    assert_lacks(cached.collect::<String>(), "made-up");
    world.finish().await;
}

#[tokio::test]
async fn tests_can_start_a_database_inside_the_sandbox() {
    let world = World::new("").await;
    let programs = roost_supervisor::postgres_programs(&world.path("none")).unwrap().display().to_string();
    let start = format!(
        "{programs}/pg_ctl -D ~/db -o \"-k /tmp\" start && {programs}/psql -h localhost -c \"select 1\" postgres"
    );
    world.repository.commit(&[(
        ".roost/policy.toml",
        &format!("setup = '{programs}/initdb --no-sync ~/db'\ntest = '{start} && python3 -m unittest'"),
    )]);
    assert_proven(&world, &honest_fix()).await;
}

#[tokio::test]
async fn a_job_waits_for_a_worker_with_its_labels() {
    let mut world = World::running("").await;
    world.repository.commit(&[(".roost/policy.toml", "test = 'python3 -m unittest'\nneeds = ['android']")]);
    let item = world.alert(1).await;
    world.until_doing(&item, "waiting for a worker with the label `android`").await;
    world.configure(&format!("{SONNET}[sandbox]\nlabels = ['android']"));
    world.restart().await;
    world.until_state(&item, "fixed").await;
    world.finish().await;
}

#[tokio::test]
async fn a_host_runs_no_more_workspaces_than_its_memory_budget_holds() {
    let mut world =
        World::new("[sandbox]\nmemory_mb = 1000\nhost_memory_mb = 1500\n[fixer]\nagent_command = 'sleep 600'").await;
    world.up().await;
    let (first, second) = (world.alert(1).await, world.alert(2).await);
    world.roost(&["approve", &first]).await;
    world.until_doing(&first, "agent command").await;
    world.roost(&["approve", &second]).await;
    world.until_doing(&second, "waiting for memory").await;

    world.roost(&["decline", &first]).await;
    world.until_doing(&second, "agent command").await;
    world.roost(&["decline", &second]).await;
    world.finish().await;
}
