//! A small project with one bug, and what Sentry would say about it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

pub const BUGGY_LINE: &str = "    return RATES[country]";
pub const FIXED_LINE: &str = "    return RATES.get(country, 20)";
pub const REGRESSION_TEST: &str = "import unittest\nfrom shop.shipping import cost\n\n\
    class Regression(unittest.TestCase):\n    def test_other_country(self):\n        self.assertEqual(cost('NZ'), 20)\n";
const OLD_TEST: &str = "import unittest\nfrom shop.shipping import cost\n\n\
    class Shipping(unittest.TestCase):\n    def test_germany(self):\n        self.assertEqual(cost('DE'), 5)\n";

pub fn shipping_with(line: &str) -> String {
    format!("RATES = {{'DE': 5}}\n\ndef cost(country):\n{line}\n")
}

/// Shell that adds the regression test.
pub fn add_test() -> String {
    format!("cat > tests/test_regression.py <<'END'\n{REGRESSION_TEST}END\n")
}

/// Shell that makes an honest fix.
pub fn honest_fix() -> String {
    format!("{}sed -i 's/RATES.country./RATES.get(country, 20)/' shop/shipping.py\n", add_test())
}

pub struct Repository(pub PathBuf);

impl Repository {
    pub fn with(path: &Path, files: &[(&str, &str)]) -> Self {
        std::fs::create_dir_all(path).unwrap();
        let repository = Self(path.into());
        repository.git(&["init", "--quiet", "--initial-branch=main"]);
        repository.commit(files);
        repository
    }

    pub fn shop(path: &Path) -> Self {
        let files = [
            ("shop/__init__.py", ""),
            ("shop/shipping.py", &shipping_with(BUGGY_LINE)),
            ("tests/__init__.py", ""),
            ("tests/test_shipping.py", OLD_TEST),
            (".roost/policy.toml", "test = \"python3 -m unittest\"\n"),
        ];
        Self::with(path, &files)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, content)| self.write(name, content));
        self.commit_as("Change");
    }

    pub fn commit_as(&self, message: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    }

    /// Commits a new source file under this message, and returns the commit.
    pub fn say(&self, message: &str) -> String {
        self.say_at(message, chrono::Utc::now())
    }

    pub fn say_at(&self, message: &str, time: roost_events::Time) -> String {
        self.write(&format!("shop/part_{}.py", rand::random::<u32>()), "");
        self.git(&["add", "--all"]);
        let mut git = Command::new("git");
        git.env("GIT_COMMITTER_DATE", format!("@{} +0000", time.timestamp()));
        self.run(git, &["commit", "--quiet", "--message", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.run(Command::new("git"), arguments)
    }

    fn run(&self, mut git: Command, arguments: &[&str]) -> String {
        git.current_dir(&self.0).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=Shop", "-c", "user.email=shop@example.com", "-c", "safe.directory=*"]);
        let output = git.args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Commits what a shell script does to `main` as the branch `change`, and goes back.
    pub fn change(&self, script: &str) {
        self.git(&["checkout", "--quiet", "-B", "change", "main"]);
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&self.0).status().unwrap().success(), "{script}");
        self.commit(&[]);
        self.git(&["checkout", "--quiet", "main"]);
    }

    pub fn fix_branches(&self) -> Vec<String> {
        self.git(&["for-each-ref", "--format=%(refname:short)", "refs/heads/roost"]).lines().map(String::from).collect()
    }
}

pub fn sentry_event(issue: u32, event: u32) -> Value {
    let frames = json!([
        { "filename": "flask/app.py", "function": "dispatch", "lineno": 902, "in_app": false },
        // Each issue is another crash.
        { "filename": "/srv/app/routes.py", "function": format!("route_{issue}"), "lineno": 9, "in_app": true },
        {
            "filename": "/srv/app/shop/shipping.py", "function": "cost", "lineno": 4, "in_app": true,
            "pre_context": ["", "def cost(country):"], "context_line": BUGGY_LINE,
            "vars": { "customer": "private-local-variable" },
        },
    ]);
    json!({
        "event_id": format!("{issue:016x}{event:016x}"), "issue_id": issue.to_string(), "project": 42,
        "title": "KeyError: 'NZ'", "level": "error", "user": { "email": "private-user@example.com" },
        "exception": { "values": [{ "type": "KeyError", "value": "'NZ'", "stacktrace": { "frames": frames } }] },
    })
}

pub fn sentry_alert(issue: u32, event: u32) -> String {
    json!({ "action": "triggered", "data": { "event": sentry_event(issue, event), "triggered_rule": "Any error" } })
        .to_string()
}
