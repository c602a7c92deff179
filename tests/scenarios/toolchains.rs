//! Each language and package manager proves a fix with no policy. The registries of Ruby, PHP and the JVM are not used:
//! those projects depend on the system's packages.

use super::proof::{add, assert_proven, assert_refused};
use crate::harness::*;

/// Proves `fix` with a new test, and sees an old test fail once the source's rate of 5 changes too.
async fn check_fix(world: &World, new_test: String, source: &str, expected_test: &str) {
    let fix = format!("{new_test}sed -i 's/\\b0\\b/20/' {source}\n");
    assert_has(&assert_proven(world, &fix).await["new_tests"][0], expected_test);
    assert_refused(world, &format!("{fix}sed -i 's/\\b5\\b/6/' {source}"), "passes on the base and fails").await;
}

fn fill_test(template: &str, name: &str) -> String {
    let (country, rate) = if name.eq_ignore_ascii_case("germany") { ("DE", "5") } else { ("NZ", "20") };
    template.replace("NAME", name).replace("COUNTRY", country).replace("RATE", rate)
}

const RUBY_SOURCE: (&str, &str) = ("lib/shop.rb", "def cost(country) = country == 'DE' ? 5 : 0\n");

#[tokio::test]
async fn rspec_proves_a_fix() {
    let test = "require 'shop'\nRSpec.describe('cost') { it('NAME <&>') { expect(cost('COUNTRY')).to eq(RATE) } }";
    let world =
        World::of(&[("Gemfile", "gem 'rspec'"), RUBY_SOURCE, ("spec/a_spec.rb", &fill_test(test, "germany"))]).await;
    check_fix(
        &world,
        add("spec/b_spec.rb", &fill_test(test, "abroad")),
        RUBY_SOURCE.0,
        "spec/b_spec.rb::cost abroad <&>",
    )
    .await;
}

#[tokio::test]
async fn minitest_proves_a_fix() {
    let test = "require 'minitest/autorun'\nrequire 'shop'\nclass CostTest < Minitest::Test\n  def test_NAME = assert_equal(RATE, cost('COUNTRY'))\nend";
    let world =
        World::of(&[("Gemfile", "gem 'minitest'"), RUBY_SOURCE, ("test/a_test.rb", &fill_test(test, "germany"))]).await;
    check_fix(&world, add("test/b_test.rb", &fill_test(test, "abroad")), RUBY_SOURCE.0, "CostTest::test_abroad").await;
}

#[tokio::test]
async fn phpunit_proves_a_fix() {
    let test = "<?php\nclass NAMETest extends PHPUnit\\Framework\\TestCase {\n  public function testCost() { $this->assertSame(RATE, Shop\\Rates::cost('COUNTRY')); }\n}";
    let world = World::of(&[
        ("composer.json", r#"{"autoload": {"psr-4": {"Shop\\": "src/"}}, "repositories": [{"packagist.org": false}]}"#),
        ("phpunit.xml", r#"<phpunit bootstrap="vendor/autoload.php"><testsuites><testsuite name="all"><directory>tests</directory></testsuite></testsuites></phpunit>"#),
        ("src/Rates.php", "<?php\nnamespace Shop;\nclass Rates { static function cost($country) { return $country === 'DE' ? 5 : 0; } }\n"),
        ("tests/GermanyTest.php", &fill_test(test, "Germany")),
    ])
    .await;
    check_fix(&world, add("tests/AbroadTest.php", &fill_test(test, "Abroad")), "src/Rates.php", "AbroadTest::testCost")
        .await;
}

async fn check_jvm_fix(build_file: (&str, &str)) {
    let test = "public class NAMETest {\n  @org.junit.Test public void cost() { org.junit.Assert.assertEquals(RATE, Rates.cost(\"COUNTRY\")); }\n}";
    let source = (
        "src/main/java/Rates.java",
        "class Rates { static int cost(String country) { return country.equals(\"DE\") ? 5 : 0; } }\n",
    );
    let world = World::of(&[build_file, source, ("src/test/java/GermanyTest.java", &fill_test(test, "Germany"))]).await;
    let fix = add("src/test/java/AbroadTest.java", &fill_test(test, "Abroad"))
        + "sed -i 's/: 0/: 20/' src/main/java/Rates.java";
    assert_eq!(assert_proven(&world, &fix).await["new_tests"][0], "AbroadTest::cost");
}

#[tokio::test]
async fn maven_proves_a_fix() {
    // Debian's builds of the plugins are found under the versions that Maven asks for by default.
    let repository = "<id>central</id><url>file:///usr/share/maven-repo</url>";
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
        <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
        <repositories><repository>{repository}</repository></repositories>
        <pluginRepositories><pluginRepository>{repository}</pluginRepository></pluginRepositories>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
        </project>"
    );
    check_jvm_fix(("pom.xml", &pom)).await;
}

#[tokio::test]
async fn gradle_proves_a_fix() {
    let build = "plugins { id 'java' }\nrepositories { maven { url = uri('/usr/share/maven-repo') } }\ndependencies { testImplementation 'junit:junit:4.x' }";
    check_jvm_fix(("build.gradle", build)).await;
}

const PYTHON_SOURCE: (&str, &str) = ("shop/rates.py", "def cost(country):\n    return 5 if country == 'DE' else 0\n");

#[tokio::test]
async fn a_django_project_with_tests_modules_runs_them_with_either_runner() {
    let test = "from django.test import TestCase\nfrom shop.rates import cost\nclass NAME(TestCase):\n    def test_cost(self):\n        self.assertEqual(cost('COUNTRY'), RATE)\n";
    let world = World::of(&[
        ("manage.py", "import os, sys\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'settings')\nfrom django.core.management import execute_from_command_line\nexecute_from_command_line(sys.argv)\n"),
        ("settings.py", "SECRET_KEY = 'test'\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n"),
        ("requirements.txt", "django\n"),
        ("shop/__init__.py", ""),
        ("shop/tests.py", &fill_test(test, "Germany")),
        PYTHON_SOURCE,
    ])
    .await;
    let fix = add("shop/tests.py", &fill_test(test, "Abroad")) + "sed -i 's/else 0/else 20/' shop/rates.py";
    assert_eq!(assert_proven(&world, &fix).await["new_tests"][0], "shop.tests.Abroad::test_cost");
    world.repository.commit(&[("requirements-dev.txt", "pytest-django\n")]);
    let check = world.check_project().await;
    assert_eq!(check["passed"], 1, "{check}");
    assert_has(&check["detail"], "pytest");
}

#[tokio::test]
async fn poetry_pipenv_and_pdm_install_the_test_dependencies() {
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = ['six']\n";
    let workflow = "on: push\njobs: { test: { steps: [{ run: 'pip install pdm && pdm install && pdm run check' }] } }";
    let projects: [&[(&str, &str)]; 3] = [
        &[("pyproject.toml", &format!("{project}[tool.poetry.group.test.dependencies]\npytest = '*'"))],
        &[("Pipfile", "[packages]\nsix = '*'\n[dev-packages]\npytest = '*'")],
        &[
            (
                "pyproject.toml",
                &format!(
                    "{project}[dependency-groups]\ndev = ['pytest']\n[tool.pdm]\ndistribution = false\nscripts.check = 'pytest'"
                ),
            ),
            (".github/workflows/ci.yml", workflow),
        ],
    ];
    for files in projects {
        let world =
            World::of(&[files, &[("tests/test_six.py", "import six\ndef test_six(): assert six.PY3")]].concat()).await;
        let check = world.check_project().await;
        assert_eq!(check["passed"], 1, "{check}");
    }
}

#[tokio::test]
async fn each_node_package_manager_runs_in_its_declared_version_and_jest_reports_with_es_modules() {
    for (manager, version) in [("npm", "10.9.2"), ("pnpm", "9.15.0"), ("yarn", "1.22.22"), ("yarn", "4.9.1")] {
        let manifest = serde_json::json!({
            "name": "shop", "type": "module", "packageManager": format!("{manager}@{version}"), "devDependencies": { "jest": "30" },
            "scripts": { "test": "NODE_OPTIONS=--experimental-vm-modules jest" },
        });
        let world = World::of(&[
            ("package.json", &manifest.to_string()),
            (".yarnrc.yml", "nodeLinker: node-modules"),
            (".github/workflows/ci.yml", &format!("on: push\njobs: {{ test: {{ steps: [{{ run: {manager} test }}] }} }}")),
            ("a.test.js", &format!("import 'node:os';\ntest('version', () => expect(process.env.npm_config_user_agent).toContain('{manager}/{version}'));")),
        ])
        .await;
        let check = world.check_project().await;
        assert_eq!(check["passed"], 1, "{check}");
    }
}

#[tokio::test]
async fn bun_proves_a_fix() {
    let test = "import { expect, test } from 'bun:test';\nimport { cost } from './shop';\ntest('NAME', () => expect(cost('COUNTRY')).toBe(RATE));";
    let world = World::of(&[
        ("package.json", r#"{"packageManager": "bun@1.3.0", "scripts": {"test": "bun test"}}"#),
        ("shop.ts", "export const cost = (country: string) => (country === 'DE' ? 5 : 0);\n"),
        ("a.test.ts", &fill_test(test, "germany")),
    ])
    .await;
    check_fix(&world, add("b.test.ts", &fill_test(test, "abroad")), "shop.ts", "abroad").await;
}

#[tokio::test]
async fn a_version_that_the_host_lacks_comes_from_conda_forge_and_is_read_only() {
    let test = "const { test } = require('node:test');\nconst assert = require('assert');\n\
        test('version', () => assert.match(process.version, /^v22\\./));\n\
        test('read-only', () => assert.throws(() => require('fs').writeFileSync(process.execPath + '.new', ''), /EROFS/));";
    let world = World::of(&[
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        (".nvmrc", "lts/jod\r\n"),
        ("a.test.js", test),
    ])
    .await;
    let check = world.check_project().await;
    assert_eq!((&check["passed"], &check["failed"]), (&2.into(), &0.into()), "{check}");
}
