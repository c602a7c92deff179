//! A team with its repository on a forge, and what its people and its CI do there.

use reqwest::Method;
use serde_json::{Value, json};

use super::*;

pub const DIRECT: &str = "test = 'python3 -m unittest'\n[bands]\ndirect = ['shop/**', 'tests/**']\n";
const PEOPLE: &str =
    "[people.founder]\nrole = 'founder'\nforge = 'founder'\n[people.writer]\nforge = 'writer'\nteams = ['@rates']\n";

pub enum Hub {
    Gitea(Box<Gitea>),
    GitHub(GitHub),
}

impl Hub {
    pub fn url(&self) -> String {
        match self {
            Self::Gitea(gitea) => gitea.url.clone(),
            Self::GitHub(github) => github.url.clone(),
        }
    }
}

pub struct Team {
    pub world: World,
    pub hub: Hub,
    /// For the project's own table.
    pub settings: String,
    remote: String,
    forge: String,
}

impl Team {
    /// Not yet running. The repository has `policy`.
    pub async fn on(kind: &str, policy: &str) -> Self {
        let mut world = World::new("").await.with_hooks();
        let (hub, url, token, remote) = if kind == "gitea" {
            let gitea = Gitea::start().await;
            let (url, token, remote) = (gitea.url.clone(), gitea.token.clone(), gitea.create("shop").await);
            (Hub::Gitea(Box::new(gitea)), url, token, remote)
        } else {
            let github = GitHub::at(&world.path("github")).await;
            let (url, remote) = (github.url.clone(), github.state().repository.0.display().to_string());
            (Hub::GitHub(github), url, "token-of-bot".into(), remote)
        };
        world.set("ROOST_FORGE_TOKEN", token);
        let forge = format!("[projects.shop.forge]\nkind = '{kind}'\nurl = '{url}'\nrepository = 'founder/shop'\n");
        let team = Self { world, hub, settings: String::new(), remote, forge };
        team.world.repository.commit(&[(".roost/policy.toml", policy)]);
        team.git(&["push", "--quiet", "{remote}", "main"]);
        team
    }

    /// `config` starts inside the forge's table.
    pub async fn up(&mut self, config: &str) {
        let checks = if config.contains("required_checks") { "" } else { "required_checks = ['ci']\n" };
        let fixer = if config.contains("[fixer]") { "" } else { "[fixer]\nladder = ['one-shot', 'tool-loop']\n" };
        self.world.configure(&format!("{}{}{checks}{config}\n{SONNET}{PEOPLE}{fixer}", self.settings, self.forge));
        self.world.up().await;
    }

    pub fn github(&self) -> &GitHub {
        let Hub::GitHub(github) = &self.hub else { panic!("it is not on GitHub") };
        github
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.world.repository.git(
            &arguments
                .iter()
                .map(|argument| if *argument == "{remote}" { &self.remote } else { *argument })
                .collect::<Vec<_>>(),
        )
    }

    /// Empty if there is no such branch.
    pub fn tip(&self, branch: &str) -> String {
        self.git(&["ls-remote", "{remote}", &format!("refs/heads/{branch}")]).chars().take(40).collect()
    }

    /// A person commits these files on top of `from`, and pushes that to `to`.
    pub fn push(&self, from: &str, to: &str, files: &[(&str, &str)]) -> String {
        self.git(&["fetch", "--quiet", "{remote}", from]);
        self.git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]);
        self.world.repository.commit(files);
        self.git(&["push", "--quiet", "{remote}", &format!("HEAD:refs/heads/{to}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn file(&self, branch: &str, path: &str) -> String {
        self.git(&["fetch", "--quiet", "{remote}", branch]);
        self.git(&["show", &format!("FETCH_HEAD:{path}")])
    }

    pub async fn call(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        match &self.hub {
            Hub::Gitea(gitea) => gitea.call(user, method, &format!("repos/founder/shop/{path}"), body).await,
            Hub::GitHub(github) => {
                let request =
                    self.world.http.request(method, format!("{}/api/v3/repos/founder/shop/{path}", github.url));
                let response = request
                    .bearer_auth(format!("token-of-{user}"))
                    .header("User-Agent", "test")
                    .json(&body)
                    .send()
                    .await
                    .unwrap();
                response.error_for_status().unwrap().json().await.unwrap()
            }
        }
    }

    /// All pages.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let mut all = Vec::new();
        for page in 1.. {
            let listed = self.call("founder", Method::GET, &format!("{path}?state=all&page={page}"), Value::Null).await;
            match listed.as_array().filter(|listed| !listed.is_empty() && !all.contains(&listed[0])) {
                Some(listed) => all.extend(listed.clone()),
                None => break,
            }
        }
        all
    }

    pub async fn pull(&self, number: &Value) -> Value {
        self.call("founder", Method::GET, &format!("pulls/{number}"), Value::Null).await
    }

    /// Its state and its description.
    pub async fn status(&self, commit: &str, name: &str) -> String {
        let statuses = self.list(&format!("commits/{commit}/statuses")).await;
        let last =
            statuses.iter().filter(|status| status["context"] == name).max_by_key(|status| status["id"].as_u64());
        last.map(|last| {
            format!(
                "{} {}",
                last["state"].as_str().or(last["status"].as_str()).unwrap(),
                last["description"].as_str().unwrap()
            )
        })
        .unwrap_or_default()
    }

    /// CI reports on the item's branch: as a check run where there are such.
    pub async fn ci(&self, item: &str, result: &str) {
        let commit = self.tip(self.world.item(item).await["branch"].as_str().unwrap());
        let (path, body) = match self.hub {
            Hub::Gitea(_) => (
                format!("statuses/{commit}"),
                json!({ "context": "ci", "state": result, "description": "E501 line too long" }),
            ),
            Hub::GitHub(_) => {
                let output = json!({ "summary": "E501 line too long" });
                (
                    "check-runs".into(),
                    json!({ "name": "ci", "head_sha": commit, "status": "completed", "conclusion": result, "output": output }),
                )
            }
        };
        self.call("writer", Method::POST, &path, body).await;
    }

    /// With no text, it is an approval.
    pub async fn review(&self, user: &str, number: &Value, text: &str) {
        let approval = if matches!(self.hub, Hub::Gitea(_)) { "APPROVED" } else { "APPROVE" };
        let head = self.tip(self.pull(number).await["head"]["ref"].as_str().unwrap());
        let review =
            json!({ "event": if text.is_empty() { approval } else { "COMMENT" }, "body": text, "commit_id": head });
        self.call(user, Method::POST, &format!("pulls/{number}/reviews"), review).await;
    }

    pub async fn merge(&self, number: &Value) {
        let method = if matches!(self.hub, Hub::Gitea(_)) { Method::POST } else { Method::PUT };
        self.call("founder", method, &format!("pulls/{number}/merge"), json!({ "Do": "squash" })).await;
    }

    /// Gitea first looks for conflicts, in the background.
    pub async fn merge_when_ready(&self, number: &Value) {
        until("it can be merged", async || (self.pull(number).await["mergeable"] == true).then_some(())).await;
        self.merge(number).await;
    }

    pub async fn close(&self, number: &Value) {
        self.call("founder", Method::PATCH, &format!("pulls/{number}"), json!({ "state": "closed" })).await;
    }

    /// Starts rounds until the item's summary says this.
    pub async fn until(&self, item: &str, says: &str) -> Value {
        let started = std::time::Instant::now();
        loop {
            self.world.trigger("landing").await;
            let told = self.world.item(item).await;
            if told["summary"].as_str().unwrap().contains(says) {
                return told;
            }
            assert!(
                started.elapsed() < DEADLINE / 2,
                "it never said {says:?}:\n{}{}",
                self.world.why(item).await,
                self.world.status().await
            );
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    }

    /// Sentry reports an issue, whose fix gets as far as a pull request. Returns the item, and that one's number.
    pub async fn fix_in_review(&self, issue: u32) -> (String, Value) {
        let item = self.world.alert(issue).await;
        let number = self.until(&item, "In pull request").await["pull_request"].clone();
        (item, number)
    }
}
