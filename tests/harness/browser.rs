//! Real Chromium, by way of `drivers/browser.cjs`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{World, test_tools};

pub fn driver(name: &str) -> Command {
    let mut node = Command::new(roost_host::program("node", "nodejs").unwrap());
    node.arg(format!("{}/../../tests/drivers/{name}.cjs", env!("CARGO_MANIFEST_DIR")));
    node.env("NODE_PATH", test_tools().join("npm/node_modules"));
    node
}

/// Dropping it closes the driver's input, on which that closes the browser.
pub struct Browser {
    base: String,
    steps: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _driver: Child,
}

impl Browser {
    pub fn for_world(world: &World) -> Self {
        let chromium = roost_host::program("chromium", "chromium").unwrap();
        let mut driver = driver("browser").arg(chromium).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (steps, answers) = (driver.stdin.take().unwrap(), BufReader::new(driver.stdout.take().unwrap()).lines());
        Self { base: world.url.clone(), steps, answers, _driver: driver }
    }

    pub async fn step(&mut self, step: &[&str]) -> Value {
        self.steps.write_all(format!("{}\n", json!(step)).as_bytes()).await.unwrap();
        let mut answer: Value = serde_json::from_str(&self.answers.next_line().await.unwrap().unwrap()).unwrap();
        assert!(answer["error"].is_null(), "{step:?}: {}", answer["error"].as_str().unwrap());
        answer["value"].take()
    }

    /// Returns the status.
    pub async fn open(&mut self, address: &str) -> Value {
        let base = if address.starts_with('/') { &self.base } else { "" };
        self.step(&["open", &format!("{base}{address}")]).await
    }

    /// Keys are given with spaces between.
    pub async fn press(&mut self, keys: &str) {
        self.step(&["press", keys]).await;
    }

    /// Waits until something visible that matches `within` has this text.
    pub async fn sees(&mut self, within: &str, text: &str) {
        self.step(&["wait", &format!("{within}:visible:has-text({})", json!(text))]).await;
    }

    pub async fn audit(&mut self, name: &str, address: &str) {
        assert_eq!(self.open(address).await, 200, "{address}");
        self.step(&["audit", name]).await;
    }

    /// No audit found a serious fault, no script failed, and nothing was loaded from elsewhere.
    pub async fn finish(mut self) {
        let faults = self.step(&["faults"]).await;
        assert_eq!(faults, json!([]), "{faults:#}");
    }
}
