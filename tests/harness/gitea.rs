//! A real Gitea, with one repository and three people.

use std::path::PathBuf;

use reqwest::Method;
use roost_host::Account;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{free_port, open_temp_dir, spawn_quietly, test_tools, until};

pub const PASSWORD: &str = "made-up-Password-1";

pub struct Gitea {
    pub url: String,
    /// Of `bot`, who may write. `founder` owns the repositories, `writer` may write too, and `stranger` may not.
    pub token: String,
    http: reqwest::Client,
    _server: Child,
    _folder: TempDir,
}

impl Gitea {
    pub async fn start() -> Self {
        let (folder, port, account) = (open_temp_dir(), free_port(), Account::unprivileged("nobody").unwrap());
        let (home, url) = (folder.path().display(), format!("http://127.0.0.1:{port}"));
        let config = format!(
            "WORK_PATH = {home}\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}\nOFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n[indexer]\nISSUE_INDEXER_TYPE = db\n[queue]\nTYPE = channel\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n[api]\nMAX_RESPONSE_ITEMS = 2\n[log]\nLEVEL = Error\n"
        );
        std::fs::write(folder.path().join("app.ini"), config).unwrap();
        let program: PathBuf = test_tools().join("links/gitea").canonicalize().unwrap();
        // Git's hooks call it by its path.
        let gitea = |line: &str| -> Command {
            let mut command = account.command(&program, &[&program], "KILL").unwrap();
            command.env("HOME", folder.path()).env("PATH", "/usr/bin:/bin").env("USER", "nobody");
            command.arg("--config").arg(folder.path().join("app.ini")).args(line.split(' '));
            command
        };
        [folder.path().into(), folder.path().join("app.ini")]
            .iter()
            .for_each(|path: &PathBuf| account.give(path).unwrap());
        let (server, http) = (
            spawn_quietly(&mut gitea("web")),
            reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        );
        until("Gitea is ready", async || http.get(format!("{url}/api/healthz")).send().await.ok()).await;
        let line =
            format!("admin user create --admin --username founder --email founder@shop.test --password {PASSWORD}");
        let created = gitea(&line).output().await.unwrap();
        assert!(created.status.success(), "{created:?}");

        let mut gitea = Self { url, token: String::new(), http, _server: server, _folder: folder };
        for name in ["bot", "writer", "stranger"] {
            let user = json!({ "username": name, "email": format!("{name}@shop.test"), "password": PASSWORD, "must_change_password": false });
            gitea.call("founder", Method::POST, "admin/users", user).await;
        }
        let token = json!({ "name": "roost", "scopes": ["write:repository", "write:issue"] });
        gitea.token = gitea.call("bot", Method::POST, "users/bot/tokens", token).await["sha1"].as_str().unwrap().into();
        gitea
    }

    /// Returns the address that `founder` pushes to.
    pub async fn create(&self, name: &str) -> String {
        self.call("founder", Method::POST, "user/repos", json!({ "name": name, "default_branch": "main" })).await;
        for user in ["bot", "writer"] {
            self.call(
                "founder",
                Method::PUT,
                &format!("repos/founder/{name}/collaborators/{user}"),
                json!({ "permission": "write" }),
            )
            .await;
        }
        format!("{}/founder/{name}.git", self.url.replace("://", &format!("://founder:{PASSWORD}@")))
    }

    pub async fn call(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        let attempt = async || {
            let request = self
                .http
                .request(method.clone(), format!("{}/api/v1/{path}", self.url))
                .basic_auth(user, Some(PASSWORD));
            let response = request.json(&body).send().await.unwrap();
            let (status, text) = (response.status(), response.text().await.unwrap());
            assert!(status.is_success() || text.contains("try again later"), "{path}: {status} {text}");
            status.is_success().then(|| text.parse().unwrap_or_default())
        };
        until(path, attempt).await
    }
}
