//! One operator's machine: a repository, a configuration, a model server, and the real `roost`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use roost_toolchains::host::{TRUST_STORES, list_mirror_env_vars};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Model, Repository, accepted, free_port, hmac, open_temp_dir, send_signal, sentry_alert, until};

pub const SENTRY_SECRET: &str = "made-up-sentry-secret";
pub const ROOST: &str = env!("CARGO_BIN_EXE_roost");
/// `{url}` stands for the scripted model's. An answer costs $0.0051 at this model's list price.
pub const SONNET: &str =
    "[models.main]\nname = 'claude-sonnet-5'\napi = 'anthropic'\nurl = '{url}'\nkey_variable = 'ROOST_MODEL_KEY'\n";
pub const ANSWER_COST: f64 = 0.0051;

pub struct World {
    pub repository: Repository,
    pub model: Model,
    pub variables: BTreeMap<String, String>,
    pub url: String,
    pub http: reqwest::Client,
    instance: Option<Child>,
    folder: TempDir,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn from(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        assert!(self.code < 2, "{}", self.stderr);
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn value(&self) -> Value {
        let [value] =
            self.lines().try_into().unwrap_or_else(|_| panic!("not one value: {}{}", self.stdout, self.stderr));
        value
    }

    /// An error is exit code 2 and one line.
    #[track_caller]
    pub fn assert_error(&self, says: &str) {
        assert_eq!((self.code, self.stderr.lines().count()), (2, 1), "{}{}", self.stdout, self.stderr);
        super::assert_has(&self.stderr, says);
    }
}

impl World {
    /// `config` follows the project's own table.
    pub async fn new(config: &str) -> Self {
        let folder = open_temp_dir();
        let variables = [
            ("ROOST_SENTRY_SECRET", SENTRY_SECRET),
            ("ROOST_MODEL_KEY", super::model::KEY),
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
        ];
        let world = Self {
            repository: Repository::shop(&folder.path().join("shop")),
            model: Model::start().await,
            variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
            url: format!("http://127.0.0.1:{}", free_port()),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            instance: None,
            folder,
        };
        world.configure(config);
        world
    }

    /// A running instance whose fixer uses the tool loop.
    pub async fn running(config: &str) -> Self {
        let fixer = if config.contains("[fixer]") { "" } else { "\n[fixer]\nladder = ['tool-loop']\n" };
        let mut world = Self::new(&format!("{SONNET}{config}{fixer}")).await;
        world.up().await;
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// The check of the base at start-up is off unless `config` names it, so that a scenario counts only its own jobs.
    pub fn configure(&self, config: &str) {
        let check = if config.contains("check_environment") { "" } else { "check_environment = false\n" };
        self.write(
            "roost.toml",
            format!("[projects.shop]\nrepository = 'shop'\n{check}{}", config.replace("{url}", &self.model.url)),
        );
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    /// Lets sandboxes use this machine's toolchains and package registries, and the programs that `make test` installs.
    pub fn with_toolchains(mut self) -> Self {
        let home = std::env::home_dir().unwrap();
        for (name, folder) in
            [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv"), ("NVM_DIR", ".nvm")]
        {
            self.set(name, std::env::var(name).unwrap_or(home.join(folder).display().to_string()));
        }
        let names = list_mirror_env_vars().chain(TRUST_STORES.iter().copied());
        self.variables.extend(names.filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?))));
        // Ours come first, so that no coding agent of the machine's own is ever picked.
        let tools = super::test_tools().display().to_string();
        let node = roost_host::program("node", "nodejs").unwrap().with_file_name("").display().to_string();
        self.set(
            "PATH",
            format!(
                "{tools}/npm/node_modules/.bin:{tools}/links:{}/bin:{}:{node}",
                self.variables["CARGO_HOME"], self.variables["PATH"]
            ),
        );
        self
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(ROOST);
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.path("home"))
            .env("ROOST_DATA", self.path("data"));
        command.envs(&self.variables).args(arguments).kill_on_drop(true);
        command
    }

    pub async fn roost(&self, arguments: &[&str]) -> Ran {
        Ran::from(&mut self.command(arguments)).await
    }

    pub async fn json(&self, arguments: &[&str]) -> Ran {
        Ran::from(self.command(arguments).arg("--json")).await
    }

    /// `roost fix` on a text report, with a shell script as the agent.
    pub async fn fix_with(&self, agent: &str) -> Ran {
        self.provide_cluster();
        self.json(&[
            "fix",
            "Shipping to NZ crashes in shop/shipping.py",
            "--repo=shop",
            "--no-panel",
            "--agent-command",
            agent,
        ])
        .await
    }

    /// `roost prove` on what a shell script does to the repository.
    pub async fn prove(&self, script: &str) -> Value {
        self.repository.change(script);
        let ran = Ran::from(
            self.command(&["prove", "--json", "--base=main", "--head=change", "--repo"]).arg(&self.repository.0),
        )
        .await;
        let mut proof = ran.value();
        assert_eq!(ran.code, i32::from(proof["proven"] == false));
        proof["stderr"] = ran.stderr.into();
        proof
    }

    /// Returns what `roost doctor` says of this world's repository, with its `stderr`.
    pub async fn check_project(&self) -> Value {
        let repository = format!("repository = '{}'", self.repository.0.display());
        self.write(
            "doctor.toml",
            std::fs::read_to_string(self.path("roost.toml")).unwrap().replace("repository = 'shop'", &repository),
        );
        let ran = self.json(&["doctor", "--config=doctor.toml"]).await;
        let mut check = ran.lines().pop().unwrap();
        assert_eq!(ran.code, i32::from(check["ok"] == false), "{}", ran.stdout);
        check["stderr"] = ran.stderr.into();
        check
    }

    /// A world whose repository holds these files, in place of the shop's.
    pub async fn of(files: &[(&str, &str)]) -> Self {
        let mut world = Self::new("").await.with_toolchains();
        world.repository = Repository::with(&world.path("project"), files);
        world
    }

    /// The timings, and the scenarios that run `roost fix` themselves, leave this to the product.
    fn provide_cluster(&self) {
        if cfg!(debug_assertions)
            && !self.path("data/postgres").exists()
            && !self.variables.contains_key("ROOST_DATABASE_URL")
        {
            std::fs::create_dir_all(self.path("data/postgres")).unwrap();
            super::blank_cluster(&self.path("data/postgres/data"), "roost");
        }
    }

    pub async fn up(&mut self) {
        self.provide_cluster();
        let log = std::fs::File::options().create(true).append(true).open(self.path("up.log")).unwrap();
        let listen = self.url.trim_start_matches("http://");
        let mut instance = self.command(&["up", "--listen", listen]).stderr(log).spawn().unwrap();
        until("the instance is ready", async || {
            assert!(instance.try_wait().unwrap().is_none(), "roost up ended");
            (self.is_healthy().await && self.path("data/run/url").exists()).then_some(())
        })
        .await;
        self.instance = Some(instance);
    }

    pub async fn is_healthy(&self) -> bool {
        self.http.get(format!("{}/healthz", self.url)).send().await.is_ok_and(|response| response.status() == 200)
    }

    pub async fn stop(&mut self, signal: Signal) {
        let mut instance = self.instance.take().unwrap();
        send_signal(instance.id().unwrap(), signal);
        let status = instance.wait().await.unwrap();
        assert!(status.success() || signal == Signal::SIGKILL, "roost up ended with {status}");
    }

    pub async fn restart(&mut self) {
        self.stop(Signal::SIGTERM).await;
        self.up().await;
    }

    /// Of a role, `postgres`, `nats`, or `up` itself.
    pub fn pid(&self, name: &str) -> u32 {
        self.try_pid(name).unwrap()
    }

    pub fn try_pid(&self, name: &str) -> Option<u32> {
        let file = match name {
            "up" => return self.instance.as_ref()?.id(),
            "postgres" => "data/postgres/data/postmaster.pid".into(),
            _ => format!("data/run/{name}.pid"),
        };
        std::fs::read_to_string(self.path(&file)).ok()?.lines().next()?.parse().ok()
    }

    pub fn own_processes(&self) -> [u32; 8] {
        ["up", "web", "relay", "broker", "fetch", "agent", "verify", "apply"].map(|name| self.pid(name))
    }

    /// `field` is `Pss` or `Rss`.
    pub fn own_megabytes(&self, field: &str) -> f64 {
        self.own_processes().iter().map(|pid| super::megabytes(*pid, field)).sum()
    }

    /// What one of this instance's processes was started with.
    pub fn environment_of(&self, name: &str) -> BTreeMap<String, String> {
        let variables = procfs::process::Process::new(self.pid(name) as i32).unwrap().environ().unwrap();
        variables.into_iter().map(|(name, value)| (name.into_string().unwrap(), value.into_string().unwrap())).collect()
    }

    pub fn signed_hook(&self, resource: &str, body: impl AsRef<[u8]>) -> reqwest::RequestBuilder {
        let request = self.post("sentry").header("Sentry-Hook-Resource", resource);
        request.header("Sentry-Hook-Signature", hex::encode(hmac(SENTRY_SECRET, &body))).body(body.as_ref().to_vec())
    }

    pub async fn hook(&self, resource: &str, body: impl AsRef<[u8]>) -> Value {
        accepted(self.signed_hook(resource, body)).await
    }

    /// Sentry reports an issue. Returns its item.
    pub async fn alert(&self, issue: u32) -> String {
        self.hook("event_alert", sentry_alert(issue, 1)).await["item"].as_str().unwrap().into()
    }

    /// `None` while the instance is down.
    pub async fn api(&self, path: &str) -> Option<Value> {
        let token = std::fs::read_to_string(self.path("data/token")).ok()?;
        let response = self.http.get(format!("{}/api/{path}", self.url)).bearer_auth(token).send().await.ok()?;
        response.error_for_status().ok()?.json().await.ok()
    }

    /// Fails as soon as the item comes to rest in any other state.
    pub async fn until_state(&self, item: &str, state: &str) -> Value {
        let at_rest =
            |told: &Value| !["support", "judging", "fixing", "waiting"].contains(&told["state"].as_str().unwrap());
        let reached =
            async || self.api(&format!("items/{item}")).await.filter(|told| told["state"] == state || at_rest(told));
        let told = until(&format!("{item} is {state}"), reached).await;
        assert_eq!(told["state"], state, "{}", self.why(item).await);
        told
    }

    pub async fn until_doing(&self, item: &str, doing: &str) {
        until(doing, async || {
            self.api(&format!("items/{item}")).await.filter(|told| told["doing"].to_string().contains(doing))
        })
        .await;
    }

    pub async fn why(&self, item: &str) -> String {
        self.roost(&["why", item]).await.stdout
    }

    /// The payloads of one kind of event.
    pub async fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.json(&["log"]).await.lines();
        events.into_iter().filter(|event| event["kind"] == kind).map(|mut event| event["payload"].take()).collect()
    }

    /// Ends every scenario: nothing is pending, no slot is still held, replay equals live state, and every decision follows.
    pub async fn finish(mut self) {
        let status = until("nothing is pending", async || {
            Some(self.json(&["status"]).await.value()).filter(|status| status["pending"] == 0)
        })
        .await;
        assert_eq!(status["fixers_running"], 0);
        let replay = self.roost(&["replay"]).await;
        assert_eq!(replay.code, 0, "{}{}", replay.stdout, replay.stderr);
        if let Some(checked) = self.api("check").await {
            assert_eq!(checked["faults"], serde_json::json!([]));
        }
        if self.instance.is_some() {
            self.stop(Signal::SIGTERM).await;
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.path("up.log")).unwrap_or_default());
        }
    }
}
