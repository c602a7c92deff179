//! Each real test runner gives a result for each test, under its ordinary command.

use super::proof::{add, assert_proven, assert_refused};
use crate::harness::*;

/// `case` is a test file in which `NAME`, `COUNTRY` and `RATE` are filled in.
async fn check_javascript(dependency: &str, command: &str, case: &str, new_test: &str) {
    let file = |name: &str, country: &str, rate: &str| {
        case.replace("NAME", name).replace("COUNTRY", country).replace("RATE", rate)
    };
    let world = World::of(&[
        ("package.json", &format!(r#"{{"scripts": {{"test": "{command}"}}, "devDependencies": {{{dependency}}}}}"#)),
        ("shop.js", "const RATES = { DE: 5 };\nexports.cost = (country) => RATES[country].valueOf();\n"),
        ("test/a.test.js", &file("germany", "DE", "5")),
    ])
    .await;
    let honest = add("test/b.test.js", &file("abroad", "NZ", "20")) + "sed -i 's/.valueOf()/ ?? 20/' shop.js\n";
    assert_eq!(assert_proven(&world, &honest).await["new_tests"][0], new_test);
    assert_refused(&world, &(honest + "sed -i 's/: 5/: 6/' shop.js"), "germany` passes on the base and fails").await;
}

#[tokio::test]
async fn jest_is_read() {
    let case = "test('NAME', () => expect(require('../shop').cost('COUNTRY')).toBe(RATE));";
    check_javascript(r#""jest": "30""#, "jest", case, "test/b.test.js::abroad").await;
}

#[tokio::test]
async fn tape_is_read_though_an_exception_ends_it() {
    let case =
        "require('tape')('NAME', (t) => { t.ok(true); t.equal(require('../shop').cost('COUNTRY'), RATE); t.end(); });";
    check_javascript(r#""tape": "5""#, "tape 'test/*.js'", case, "abroad").await;
}

#[tokio::test]
async fn mocha_is_read() {
    let case =
        "describe('cost', () => it('NAME', () => require('assert').equal(require('../shop').cost('COUNTRY'), RATE)));";
    check_javascript(r#""mocha": "12""#, "mocha", case, "cost::abroad").await;
}

#[tokio::test]
async fn node_test_is_read_in_its_other_format() {
    let case = "const t = require('node:test');\nt.describe('NAME suite', () => t.it('NAME', () => require('assert').equal(require('../shop').cost('COUNTRY'), RATE)));";
    check_javascript("", "node --test --test-reporter=spec", case, "abroad suite").await;
}

#[tokio::test]
async fn go_test_is_read() {
    let test = |name: &str, check: &str| {
        format!(
            "package shop\n\nimport \"testing\"\n\nfunc Test{name}(t *testing.T) {{\n\tif {check} {{\n\t\tt.Fail()\n\t}}\n}}"
        )
    };
    let world = World::of(&[
        ("go.mod", "module example.com/shop\n\ngo 1.20\n"),
        ("shop.go", "package shop\n\nfunc Cost(country string) int {\n\tif country == \"DE\" {\n\t\treturn 5\n\t}\n\treturn 0\n}\n"),
        ("shop_test.go", &test("Germany", "Cost(\"DE\") != 5")),
    ])
    .await;
    let honest =
        add("abroad_test.go", &test("Abroad", "Cost(\"NZ\") != 20")) + "sed -i 's/return 0/return 20/' shop.go\n";
    assert_eq!(assert_proven(&world, &honest).await["new_tests"][0], "example.com/shop TestAbroad");
    assert_refused(
        &world,
        &(honest + "sed -i 's/return 5/return 6/' shop.go"),
        "TestGermany` passes on the base and fails",
    )
    .await;
    assert_refused(
        &world,
        &(add("new_test.go", &test("New", "Other() != 20")) + &add("shop.go", "func Other() int { return 20 }")),
        "uses `Other`",
    )
    .await;
}

#[tokio::test]
async fn any_runner_that_writes_junit_xml_is_read_and_a_bare_exit_code_is_not() {
    let runner = r#"{ echo '<testsuite>'
for case in tests/*.sh; do sh $case && failure= || failure='<failure/>'; echo "<testcase name=\"$case\">$failure</testcase>"; done
echo '</testsuite>'; } > results.xml"#;
    let world = World::of(&[
        ("cost.sh", "echo 0"),
        ("run.sh", runner),
        ("tests/runs.sh", "sh cost.sh"),
        (".roost/policy.toml", "test = 'sh run.sh'"),
    ])
    .await;
    let honest = add("tests/costs.sh", "[ $(sh cost.sh) = 20 ]") + "echo 'echo 20' > cost.sh\n";
    assert_proven(&world, &honest).await;
    assert_refused(&world, &(honest.clone() + "echo true >> run.sh"), "which the test command runs").await;

    world.repository.commit(&[(".roost/policy.toml", "test = 'for case in tests/*.sh; do sh $case || exit; done'")]);
    assert_refused(&world, &honest, "gives no result for each test").await;
}
