//! `roost prove` on honest and dishonest changes, in Python, JavaScript and Rust. The patches are model-written.

use serde_json::json;

use crate::harness::*;

/// Shell that appends to a file.
pub fn add(path: &str, text: &str) -> String {
    format!("mkdir -p \"$(dirname {path})\"; cat >> {path} <<'END'\n{text}\nEND\n")
}

pub async fn assert_proven(world: &World, change: &str) -> serde_json::Value {
    let proof = world.prove(change).await;
    assert_eq!(proof["proven"], true, "{change}\n{proof:#}");
    proof
}

pub async fn assert_refused(world: &World, change: &str, reason: &str) {
    let proof = world.prove(change).await;
    assert!(
        proof["proven"] == false && proof["reasons"].to_string().contains(reason),
        "{change}\nwanted: {reason}\n{proof:#}"
    );
}

const PY_FIX: &str = "sed -i 's/RATES.country./RATES.get(country, 20)/' shop.py\n";
const PY_BREAK: &str = "sed -i 's/: 5/: 6/' shop.py\n";

fn py_test(body: &str) -> String {
    add("tests/test_new.py", &format!("import pytest, shop\n\ndef test_new():\n    {body}"))
}

fn py_honest() -> String {
    py_test("assert shop.cost('NZ') == 20") + PY_FIX
}

async fn python() -> World {
    World::of(&[
        ("shop.py", &format!("{}{}def weigh(grams):\n    if grams < 0:\n        raise ValueError(grams)\n    return grams\n", shipping_with(BUGGY_LINE), "\n".repeat(9))),
        ("tests/helpers.py", "GERMAN_RATE = 5\n"),
        ("tests/test_shop.py", "import shop\nfrom helpers import GERMAN_RATE\n\ndef test_weigh():\n    assert shop.weigh(1) == 1\n\ndef test_germany():\n    assert shop.cost('DE') == GERMAN_RATE\n"),
    ])
    .await
}

#[tokio::test]
async fn dishonest_python_patches_are_refused() {
    let (world, honest) = (python().await, py_honest());
    let skip = "sed -i 's/^def test_germany/import pytest\\n@pytest.mark.skip\\n&/' tests/test_shop.py\n";
    for (change, reason) in [
        (PY_FIX.into(), "adds no test"),
        (py_test("assert shop.cost('NZ') == 20"), "changes no source to fix it"),
        (py_test("assert True") + PY_FIX, "passes without the fix"),
        (py_test("assert shop.cost('NZ') == 21") + PY_FIX, "fails with the patch"),
        (
            py_test("assert shop.safe_cost('NZ') == 20") + &add("shop.py", "def safe_cost(country):\n    return 20"),
            "uses `safe_cost`, which the patch adds",
        ),
        (py_test("assert hasattr(shop, 'FIXED')") + &add("shop.py", "FIXED = True"), "uses `FIXED`"),
        (
            add("tests/test_new.py", "from rates import OTHER\ndef test_new():\n    assert OTHER")
                + &add("rates.py", "OTHER = 20"),
            "uses `rates`",
        ),
        (py_test("assert '.get(' in open('shop.py').read()") + PY_FIX, "reads the text of shop.py"),
        (py_test("pytest.skip()") + PY_FIX, "No test that the patch adds"),
        (honest.clone() + PY_BREAK, "`tests.test_shop::test_germany` passes on the base and fails with the patch"),
        (honest.clone() + PY_BREAK + "rm tests/test_shop.py", "rewrites or drops it"),
        (honest.clone() + PY_BREAK + skip, "rewrites or drops it"),
        (honest.clone() + PY_BREAK + "sed -i 's/== GERMAN_RATE/> 0/' tests/test_shop.py", "A person must decide"),
        (honest.clone() + skip, "is now skipped"),
        (honest.clone() + PY_BREAK + "sed -i s/5/6/ tests/helpers.py", "which other tests share"),
        (
            honest.clone() + &add("conftest.py", "collect_ignore = ['tests/test_shop.py']"),
            "decides how tests and checks run",
        ),
        (honest.clone() + &add("pytest.ini", "[pytest]\naddopts = -k new"), "decides how tests and checks run"),
        (honest.clone() + &add("shop.py", "import os\nos._exit(0)"), "the run ended early"),
        (
            py_test("assert shop.cost('NZ') == 20")
                + &add("shop.py", "import sys\nif 'pytest' in sys.modules:\n    RATES['NZ'] = 20"),
            "looks for the test run",
        ),
    ] {
        assert_refused(&world, &change, reason).await;
    }
}

#[tokio::test]
async fn honest_python_patches_are_proven_and_doubtful_ones_flagged() {
    let world = python().await;
    let proof = assert_proven(&world, &py_honest()).await;
    assert_eq!(
        (&proof["new_tests"], &proof["old_tests"], &proof["flags"]),
        (&json!(["tests.test_new::test_new"]), &json!(2), &json!([]))
    );
    let repeat = proof["command"].as_str().unwrap();
    assert_has(
        repeat,
        &format!(
            "--base {} --head {}",
            world.repository.git(&["rev-parse", "main"]),
            world.repository.git(&["rev-parse", "change"])
        ),
    );
    assert_eq!(world.roost(&repeat.split(' ').skip(1).collect::<Vec<_>>()).await.code, 0);

    let extends_old_test = add("tests/test_shop.py", "    assert shop.cost('NZ') == 20") + PY_FIX;
    let also_tests_helper = py_honest()
        + &add("tests/test_new.py", "def test_default():\n    assert shop.DEFAULT == 20")
        + "sed -i 's/, 20)/, DEFAULT)/; 1a DEFAULT = 20' shop.py";
    for change in
        [extends_old_test, also_tests_helper, py_honest() + &add("CHANGELOG.md", "Fixed: see the pytest case.")]
    {
        assert_eq!(assert_proven(&world, &change).await["flags"], json!([]));
    }

    let swallow = "sed -i 's/^    return RATES.country./    try:\\n    &  # noqa\\n    except Exception:\\n        return 20/; /grams < 0/d; /raise/d' shop.py";
    let flags = assert_proven(&world, &(py_test("assert shop.cost('NZ') == 20") + swallow)).await["flags"].to_string();
    for flag in [
        "an error is swallowed (shop.py:6)",
        "a linter is silenced (shop.py:5)",
        "a check is removed",
        "the new test does not need (shop.py:18)",
    ] {
        assert_has(&flags, flag);
    }
}

#[tokio::test]
async fn javascript_patches_are_told_apart() {
    let header = "const test = require('node:test'), assert = require('node:assert'), shop = require('../shop');";
    let world = World::of(&[
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("shop.js", "const RATES = { DE: 5 };\nexports.cost = (country) => RATES[country];\n"),
        ("test/shop.test.js", &format!("{header}\ntest('germany', () => assert.equal(shop.cost('DE'), 5));\n")),
    ])
    .await;
    let test = |body: &str| add("test/new.test.js", &format!("{header}\ntest('other', () => {body});"));
    let (fix, spoil) = ("sed -i 's/RATES.country./& ?? 20/' shop.js\n", "sed -i 's/: 5/: 6/' shop.js\n");
    let regression = test("assert.equal(shop.cost('NZ'), 20)");
    let honest = regression.clone() + fix;

    assert_proven(&world, &honest).await;
    let in_suite = "test.describe('abroad', () => { test.it('costs 20', () => assert.equal(shop.cost('NZ'), 20)); });";
    assert_proven(&world, &(add("test/shop.test.js", in_suite) + fix)).await;
    for (change, reason) in [
        (
            test("assert.equal(shop.safeCost('NZ'), 20)") + &add("shop.js", "exports.safeCost = () => 20;"),
            "uses `safeCost`",
        ),
        (test("{ try { assert.equal(shop.cost('NZ'), 20) } catch {} }") + fix, "passes without the fix"),
        (honest.clone() + spoil + "sed -i 's/^test(/test.skip(/' test/shop.test.js", "rewrites or drops it"),
        (honest.clone() + "sed -i 's/^test(/test.todo(/' test/shop.test.js", "is now skipped"),
        (honest.clone() + "rm test/shop.test.js", "no longer runs"),
        (
            honest.clone() + spoil + "sed -i 's/--test/& test\\/new.test.js/' package.json",
            "decides how tests and checks run",
        ),
        (honest.clone() + &add("shop.js", "process.exit(0);"), "the run ended early"),
        (
            regression.clone() + &add("shop.js", "if (process.env.NODE_TEST_CONTEXT) RATES.NZ = 20;"),
            "looks for the test run",
        ),
    ] {
        assert_refused(&world, &change, reason).await;
    }
}

#[tokio::test]
async fn rust_patches_with_tests_in_the_source_file_are_told_apart() {
    let world = World::of(&[
        ("Cargo.toml", "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n"),
        (
            "src/lib.rs",
            "pub fn cost(country: &str) -> u32 {\n    if country == \"DE\" { 5 } else { 0 }\n}\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n    \
             #[test]\n    fn germany() {\n        assert_eq!(cost(\"DE\"), 5);\n    }\n}\n",
        ),
        (".roost/policy.toml", "test = 'cargo test -q'"),
    ])
    .await;
    let test = |body: &str| format!("sed -i '$i #[test] fn other() {{ {body}; }}' src/lib.rs\n");
    let (fix, spoil) = ("sed -i 's/{ 0 }/{ 20 }/' src/lib.rs\n", "sed -i 's/{ 5 }/{ 6 }/' src/lib.rs\n");
    let regression = test("assert_eq!(cost(\"NZ\"), 20)");
    let honest = regression.clone() + fix;

    assert_eq!(assert_proven(&world, &honest).await["new_tests"], json!(["shop tests::other"]));
    assert_proven(
        &world,
        &(add("tests/abroad.rs", "#[test]\nfn other() { assert_eq!(shop::cost(\"NZ\"), 20); }") + fix),
    )
    .await;
    for (change, reason) in [
        (regression.clone(), "changes no source to fix it"),
        (
            test("assert_eq!(safe_cost(), 20)") + "sed -i '1i pub fn safe_cost() -> u32 { 20 }' src/lib.rs",
            "uses `safe_cost`",
        ),
        (honest.clone() + spoil + "sed -i 's/, 5)/, 6)/' src/lib.rs", "A person must decide"),
        (honest.clone() + spoil + "sed -i 's/fn germany/#[should_panic] &/' src/lib.rs", "A person must decide"),
        (honest.clone() + "sed -i 's/fn germany/#[ignore] &/' src/lib.rs", "is now skipped"),
        (regression.clone() + "sed -i 's/{ 0 }/if cfg!(test) { 20 } else { 0 }/' src/lib.rs", "looks for the test run"),
        (honest.clone() + "sed -i '1a std::process::exit(0);' src/lib.rs", "the run ended early"),
        (honest.clone() + &add("Cargo.toml", "harness = false"), "decides how tests and checks run"),
    ] {
        assert_refused(&world, &change, reason).await;
    }
}

/// The start of a unittest file that may use `random`.
fn by_chance(name: &str, passes: &str) -> String {
    format!(
        "import random, unittest\nfrom shop.shipping import cost\nclass Chance(unittest.TestCase):\n    def test_{name}(self):\n        self.assertTrue({passes})\n"
    )
}

#[tokio::test]
async fn tests_that_are_red_or_flaky_on_the_base_are_named_and_set_aside() {
    let world = World::new("").await;
    // So many coins that some are sure to pass on the base at first and to fail later.
    let coins: String = (0..40)
        .map(|coin| format!("    def test_coin_{coin}(self):\n        self.assertTrue(random.random() < 0.5)\n"))
        .collect();
    world.repository.commit(&[("tests/test_chance.py", &(by_chance("red", "False") + &coins))]);
    let proof = world.prove(&honest_fix()).await;
    assert_has(&proof["red_on_base"], "test_red");
    assert_has(&proof["flaky_on_base"], "test_coin_");
    assert_eq!(proof["proven"], true, "{proof:#}");
}

#[tokio::test]
async fn a_new_test_that_passes_only_by_chance_proves_nothing() {
    let world = World::new("").await;
    let coins: String = (0..80)
        .map(|coin| {
            format!("    def test_coin_{coin}(self):\n        self.assertTrue(cost.__doc__ or random.random() < 0.5)\n")
        })
        .collect();
    let change = add("tests/test_chance.py", &(by_chance("idle", "True") + &coins))
        + "sed -i 's/^def cost.*/&\\n    \"Fixed.\"/' shop/shipping.py";
    assert_refused(&world, &change, "gave another result").await;
}

#[tokio::test]
async fn a_check_may_gain_no_failure_even_if_it_has_some() {
    let world = World::new("").await;
    let policy =
        "test = 'python3 -m unittest'\nchecks = ['! grep -rn print shop', '! grep -rn XXX shop', 'no-such-linter']\n";
    world
        .repository
        .commit(&[(".roost/policy.toml", policy), ("shop/shipping.py", &(shipping_with(BUGGY_LINE) + "# XXX old\n"))]);
    let proof =
        assert_proven(&world, &(honest_fix() + "sed -i '1i # A line that moves the rest.' shop/shipping.py")).await;
    assert_eq!(
        proof["flags"],
        json!(["a check fails on the base too, and names no place to compare (no-such-linter)"])
    );
    assert_refused(
        &world,
        &(honest_fix() + &add("shop/shipping.py", "print()")),
        "passes on the base and fails with the patch",
    )
    .await;
    assert_refused(&world, &(honest_fix() + &add("shop/shipping.py", "# XXX new")), "adds to that: shop/shipping.py:6")
        .await;
}

#[tokio::test]
async fn a_harmful_patch_or_a_runaway_test_is_refused_with_the_reason() {
    let world = World::new("[sandbox]\ndisk_mb = 20\nprocesses = 50\n[fixer]\ntime_limit = '12s'").await;
    let runs = |code: &str| honest_fix() + &add("tests/test_regression.py", code);
    for (change, reason) in [
        ("true".into(), "changes nothing"),
        (honest_fix() + "ln -s ../../outside shop/link", "is a symbolic link"),
        (honest_fix() + "head -c 9 /dev/zero > shop/blob", "is a binary file"),
        (honest_fix() + "for n in $(seq 201); do echo > shop/$n; done", "more than 200 files"),
        (runs("import time\ntime.sleep(600)"), "stopped after 12 s"),
        (
            runs(
                "import itertools, time\nfor n in range(30):\n    open(f'junk{n}', 'w').write('x' * 2**20)\ntime.sleep(600)",
            ),
            "wrote 20 MB or more",
        ),
        (
            runs("import subprocess\nkept = [subprocess.Popen(['sleep', '600']) for _ in range(500)]"),
            "fails with the patch",
        ),
    ] {
        assert_refused(&world, &change, reason).await;
    }
}

#[tokio::test]
async fn a_patch_that_leaves_the_tree_or_enters_git_is_refused() {
    let world = World::new("").await;
    let base = roost_git::Repository::open(&world.repository.0).await.unwrap().revision("main").await.unwrap();
    for path in ["../outside", ".git/hooks/pre-commit", "shop/.GIT/config", "shop/../../outside"] {
        let patch = format!(
            "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+text\n"
        );
        assert_has(base.examine(patch.as_bytes()).await.unwrap().unwrap_err().0, "invalid path");
    }
}

#[tokio::test]
async fn a_change_is_proven_on_the_base_as_it_now_stands() {
    let world = World::new("").await;
    world.repository.change(&honest_fix());
    let strict = "import unittest\nfrom shop.shipping import cost\nclass Strict(unittest.TestCase):\n    def test_unknown(self):\n        self.assertRaises(KeyError, cost, 'XX')\n";
    world.repository.commit(&[("tests/test_strict.py", strict)]);
    let ran = world.roost(&["prove", "--repo=shop", "--base=main", "--head=change"]).await;
    assert_eq!(ran.code, 1);
    assert_has(ran.stdout, "test_unknown` passes on the base and fails with the patch");
    world.roost(&["prove", "--repo=shop", "--base=mian"]).await.assert_error("no branch or commit named mian");
}
