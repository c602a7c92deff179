//! `roost band` and `roost guard`.

use serde_json::{Value, json};

use crate::harness::*;

const BANDS: &str = "\u{feff}[bands]\r\ndirect = ['**']\r\nfounder = ['src/auth', '*.pem']\r\n[bands.owner]\r\n'@payments' = ['src/billing/**']\r\n";

async fn band(world: &World, script: &str, more: &[&str]) -> Ran {
    world.repository.change(script);
    world.json(&[&["band", "--repo=project", "--base=main", "--head=change"], more].concat()).await
}

fn touch(paths: &[&str]) -> String {
    paths.iter().map(|path| format!("mkdir -p \"$(dirname '{path}')\"; echo x >> '{path}'\n")).collect()
}

#[tokio::test]
async fn the_strictest_rule_of_the_base_wins_and_some_paths_are_always_a_founders() {
    let owners = "*.css @design\n/lib/ @core # all of it\n/lib/free\napp/[id]/* @web\n";
    let world =
        World::of(&[(".roost/policy.toml", BANDS), (".github/CODEOWNERS", owners), ("src/auth/login.py", "x = 1\n")])
            .await;
    let expected = [
        (
            "direct",
            "src/größe.py docs/requirements.md docs/Dockerfile.md lib/free/a.py src/lib/a.py app/[id]/deep/a.ts app/i/a.ts src/authors.py",
        ),
        ("owner", "src/billing/tax.py a/b.css lib/x/a.py app/[id]/page.ts"),
        (
            "founder",
            "src/auth/new.py src/billing/key.PEM .roost/policy.toml .github/workflows/ci.yml .gitlab-ci.yml web/package.json a/Cargo.lock \
             requirements-dev.txt Dockerfile.prod ops/main.tf MAKEFILE db/migrate/1.rb docs/AGENTS.md tests/.claude/settings.json docs/CODEOWNERS",
        ),
    ];
    let all: Vec<_> = expected.iter().flat_map(|(_, paths)| paths.split_whitespace()).collect();
    let found = band(&world, &touch(&all), &[]).await.value();
    for (band, paths) in expected {
        let in_band = found["paths"].as_array().unwrap().iter().filter(|path| path["band"] == band);
        let (mut in_band, mut paths): (Vec<_>, Vec<_>) =
            (in_band.map(|path| path["path"].as_str().unwrap()).collect(), paths.split_whitespace().collect());
        [&mut in_band, &mut paths].into_iter().for_each(|paths| paths.sort_unstable());
        assert_eq!(in_band, paths);
    }
    for (script, wanted) in [
        ("true", "direct"),
        ("git mv src/auth/login.py src/login.py", "founder"),
        ("ln -s auth/login.py src/link.py", "founder"),
        (&touch(&["src/a.py", "src/billing/a.py"]), "owner"),
    ] {
        assert_eq!(band(&world, script, &[]).await.value()["band"], wanted, "{script}");
    }
    for (approvers, code) in [("", 1), ("design", 1), ("design,core", 0), ("boss", 0)] {
        let more = ["--check", "--founders=boss", &format!("--approved-by={approvers}")];
        assert_eq!(band(&world, &touch(&["a.css", "lib/a.py"]), &more).await.code, code, "{approvers}");
    }
}

#[tokio::test]
async fn a_path_in_no_band_is_a_founders_and_giteas_codeowners_are_expressions() {
    let world = World::of(&[
        (".roost/policy.toml", "[bands]\ndirect = ['*.md', 'src']\n"),
        (".gitea/CODEOWNERS", "src/.*\\\\.go @go\n"),
    ])
    .await;
    for (path, wanted) in
        [("a.md", "direct"), ("docs/a.md", "founder"), ("src/a.py", "direct"), ("src/x/a.go", "owner")]
    {
        assert_eq!(band(&world, &touch(&[path]), &[]).await.value()["band"], wanted, "{path}");
    }
    world.repository.commit(&[(".roost/policy.toml", "[bands]\ndirekt = []\n")]);
    band(&world, "true", &[]).await.assert_error("did you mean `direct`?");
}

const GUARD: &str = "[[guard]]\nname = 'no-print'\npattern = '^\\s*print\\('\npaths = ['*.py']\nexcept = ['tests']\nmessage = 'Use the logger.'\n";

#[tokio::test]
async fn a_baseline_may_only_shrink_and_instructions_have_a_size() {
    let world = World::of(&[
        (".roost/policy.toml", GUARD),
        ("a/old one.py", "print(1)\r\nprint(2)\r\n"),
        ("tests/t.py", "print(3)\n"),
    ])
    .await;
    assert_has(world.roost(&["guard", "--repo=project"]).await.stdout, "a/old one.py:2: no-print: Use the logger.");
    assert_eq!(world.roost(&["guard", "--repo=project", "--update"]).await.code, 0);
    world.repository.commit(&[]);
    for (script, says) in [
        ("echo 'x = 1' > b.py", "breaks no guard"),
        ("echo 'print(1)' > b.py", "b.py:1: no-print"),
        ("echo 'print(1)' > b.py; echo '1 no-print b.py' >> .roost/baseline.txt", "has grown from 0 to 1"),
        ("echo 'print(1)' > b.py; echo > .roost/policy.toml", "b.py:1: no-print"),
        ("echo 'print(1)' > 'a/old one.py'", "is stale"),
        ("echo 'print(1)' > 'a/old one.py'; sed -i 's/^2/1/' .roost/baseline.txt", "breaks no guard"),
        ("head -c 40000 /dev/zero | tr '\\0' x > a/CLAUDE.md", "it has 40 KB, and an agent's instructions may have 32"),
    ] {
        world.repository.change(script);
        let ran = world.roost(&["guard", "--repo=project", "--base=main", "--head=change"]).await;
        assert_has(&ran.stdout, says);
        assert_eq!(ran.code, i32::from(says != "breaks no guard"));
    }
    world.repository.commit(&[("b.py", "print(1)\n")]);
    assert_eq!(world.roost(&["guard", "--repo=project", "--update"]).await.code, 1, "an update must not raise it");
}

#[tokio::test]
async fn a_workflow_may_give_an_agent_its_model_key_and_no_other_secret() {
    let world = World::of(&[(".github/workflows/roost.yml", include_str!("../../infra/workflows/roost.yml"))]).await;
    let secret = |name: &str| format!("${{{{ secrets.{name} }}}}");
    let action = |with: Value| json!({ "steps": [{ "uses": "anthropics/claude-code-action@v1", "with": with }, { "run": "deploy", "env": { "K": secret("AWS_KEY") } }] });
    for (job, exposed) in [
        (action(json!({ "anthropic_api_key": secret("ANTHROPIC_API_KEY") })), None),
        (json!({ "steps": [{ "run": "echo ask claude later", "env": { "K": secret("NPM_TOKEN") } }] }), None),
        (action(json!({ "github_token": secret("DEPLOY_PAT") })), Some("the secret DEPLOY_PAT")),
        (action(json!({ "all": "${{ toJSON(secrets) }}" })), Some("every secret")),
        (
            json!({ "env": { "K": "${{ secrets['DB_URL'] }}" }, "steps": [{ "run": "npm ci\nnpx -y @openai/codex@1 exec hi" }] }),
            Some("the secret DB_URL"),
        ),
        (
            json!({ "steps": [{ "run": "cat issue | GH_TOKEN=x claude -p", "env": { "T": "${{ github.token }}" } }] }),
            Some("the workflow's token"),
        ),
        (json!({ "uses": "org/ci/.github/workflows/claude.yml@main", "secrets": "inherit" }), Some("every secret")),
    ] {
        world.repository.commit(&[(".github/workflows/agent.yml", &json!({ "jobs": { "fix": job } }).to_string())]);
        let found = world.json(&["guard", "--repo=project"]).await.value();
        assert_eq!(
            found["findings"][0]["message"],
            json!(exposed.map(|what| format!("the job `fix` gives an agent {what}"))),
            "{job}"
        );
    }
}

#[tokio::test]
async fn a_fix_may_add_no_violation() {
    let world = World::new("").await;
    world.repository.commit(&[
        (".roost/policy.toml", &format!("test = 'python3 -m unittest'\n{GUARD}")),
        ("shop/old.py", "print(1)\n"),
    ]);
    let ran = world.fix_with(&format!("{}echo 'print(1)' >> shop/shipping.py", honest_fix())).await;
    assert_has(ran.stderr, "shop/shipping.py:5: no-print: Use the logger.");
    assert_eq!(world.fix_with(&honest_fix()).await.value()["outcome"], "fixed");
}
