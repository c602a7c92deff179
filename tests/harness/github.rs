//! GitHub Enterprise's API and git over HTTP, as its documentation describes them, over a real repository.
//! Pages are two long. A person's token is `token-of-LOGIN`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Repository, Request, Service, answer};

pub type GitHub = Service<GitHubState>;
/// Called with a request's method and path, before it is served and after. `Some` replaces the answer.
pub type Meddler = Box<dyn FnMut(&str, bool) -> Option<Response> + Send>;

pub struct GitHubState {
    pub repository: Repository,
    pub pulls: Vec<Value>,
    /// Of every kind, each with the path that it was posted to as `at`.
    pub posted: Vec<Value>,
    pub has_queue: bool,
    pub queued: BTreeSet<usize>,
    pub merges: usize,
    /// The public key of the App that is installed.
    pub app_key: Option<PathBuf>,
    pub meddler: Meddler,
}

impl GitHub {
    pub async fn at(folder: &Path) -> Self {
        let repository = Repository(folder.join("founder/shop.git"));
        std::fs::create_dir_all(&repository.0).unwrap();
        repository.git(&["init", "--quiet", "--bare", "--initial-branch=main"]);
        let (pulls, posted, queued) = Default::default();
        let state = GitHubState {
            repository,
            pulls,
            posted,
            has_queue: false,
            queued,
            merges: 0,
            app_key: None,
            meddler: Box::new(|_, _| None),
        };
        Self::start(state, |state, request| {
            let call = format!("{} {}", request.method, request.path);
            (state.meddler)(&call, false).unwrap_or_else(|| {
                let response = state.serve(&request);
                (state.meddler)(&call, true).unwrap_or(response)
            })
        })
        .await
    }
}

fn refusal(status: u16, message: &str) -> Response {
    answer(status, json!({ "message": message }))
}

impl GitHubState {
    fn serve(&mut self, request: &Request) -> Response {
        let (scheme, credentials) = request.header("authorization").split_once(' ').unwrap_or_default();
        let login = String::from_utf8(BASE64_STANDARD.decode(credentials).unwrap_or_default()).unwrap_or_default();
        let token = if scheme == "Basic" { login.split_once(':').unwrap_or_default().1 } else { credentials };
        if request.path.contains("/installation") {
            return self.serve_app(request, token);
        }
        let Some(user) = token.strip_prefix("token-of-") else {
            return ([("www-authenticate", "Basic")], refusal(401, "Bad credentials")).into_response();
        };
        if user == "reader" && (request.method != "GET" && !request.path.ends_with("git-upload-pack")) {
            return refusal(403, "Resource not accessible by integration");
        }
        if !request.path.starts_with("/api/") {
            return self.serve_git(request);
        }
        if request.header("user-agent").is_empty() {
            return refusal(403, "Request forbidden by administrative rules");
        }
        self.follow_branches();
        match request.path.strip_prefix("/api/v3/repos/founder/shop") {
            Some(path) => self.serve_rest(request, user, path.trim_start_matches('/')),
            None if request.path == "/api/graphql" => answer(200, self.serve_graphql(&request.json())),
            None => refusal(404, "Not Found"),
        }
    }

    fn serve_app(&self, request: &Request, jwt: &str) -> Response {
        let key =
            jsonwebtoken::DecodingKey::from_rsa_pem(&std::fs::read(self.app_key.as_ref().unwrap()).unwrap()).unwrap();
        let claims =
            jsonwebtoken::decode::<Value>(jwt, &key, &jsonwebtoken::Validation::new(jsonwebtoken::Algorithm::RS256));
        let now = chrono::Utc::now();
        if !claims.is_ok_and(|token| {
            token.claims["iss"] == "7" && token.claims["exp"].as_i64() <= Some(now.timestamp() + 600)
        }) {
            return refusal(401, "A JSON web token could not be decoded");
        }
        let user = if request.json()["permissions"]["contents"] == "read" { "reader" } else { "bot" };
        answer(
            201,
            json!({ "id": 9, "token": format!("token-of-{user}"), "expires_at": now + chrono::TimeDelta::hours(1) }),
        )
    }

    fn serve_git(&self, request: &Request) -> Response {
        let query: Vec<_> = request.query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut git = Command::new("git");
        git.arg("http-backend")
            .env("GIT_PROJECT_ROOT", self.repository.0.ancestors().nth(2).unwrap())
            .env("GIT_HTTP_EXPORT_ALL", "1");
        git.env("PATH_INFO", &request.path)
            .env("QUERY_STRING", query.join("&"))
            .env("REQUEST_METHOD", request.method.as_str())
            .env("REMOTE_USER", "x");
        git.env("CONTENT_TYPE", request.header("content-type"))
            .env("HTTP_CONTENT_ENCODING", request.header("content-encoding"));
        let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&request.body).unwrap();
        let output = child.wait_with_output().unwrap().stdout;
        let gap = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        let headers = String::from_utf8_lossy(&output[..gap]).into_owned();
        let content_type =
            headers.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or_default().to_owned();
        ([("content-type", content_type)], output[gap + 4..].to_vec()).into_response()
    }

    fn tip(&self, branch: &Value) -> String {
        self.repository.git(&[
            "for-each-ref",
            "--format=%(objectname)",
            &format!("refs/heads/{}", branch.as_str().unwrap()),
        ])
    }

    /// A pull request follows its branch, and closes when that is deleted.
    fn follow_branches(&mut self) {
        for at in 0..self.pulls.len() {
            if self.pulls[at]["state"] == "open" {
                match self.tip(&self.pulls[at]["head"]["ref"]) {
                    head if head.is_empty() => self.pulls[at]["state"] = "closed".into(),
                    head if self.pulls[at]["head"]["sha"] == head => {}
                    head => {
                        (self.pulls[at]["head"]["sha"], self.pulls[at]["updated_at"]) =
                            (head.into(), json!(chrono::Utc::now()))
                    }
                }
            }
        }
    }

    fn merged_tree(&self, pull: &Value) -> Option<String> {
        let mut git = Command::new("git");
        git.current_dir(&self.repository.0).args([
            "merge-tree",
            "--write-tree",
            &self.tip(&pull["base"]["ref"]),
            pull["head"]["sha"].as_str()?,
        ]);
        git.output()
            .ok()
            .filter(|output| output.status.success())
            .map(|output| String::from_utf8_lossy(&output.stdout).trim().into())
    }

    /// Squashes it, or with `into` makes that branch as the queue would.
    pub fn squash(&mut self, at: usize, into: Option<&str>) -> Option<String> {
        let (pull, tree) = (&self.pulls[at], self.merged_tree(&self.pulls[at])?);
        let commit =
            self.repository.git(&["commit-tree", "-m", "Squashed", "-p", &self.tip(&pull["base"]["ref"]), &tree]);
        self.repository.git(&[
            "update-ref",
            &format!("refs/heads/{}", into.or(pull["base"]["ref"].as_str())?),
            &commit,
        ]);
        if into.is_none() {
            let pull = &mut self.pulls[at];
            [pull["state"], pull["merged_at"], pull["merge_commit_sha"]] =
                ["closed".into(), json!(chrono::Utc::now()), commit.clone().into()];
            self.queued.remove(&at);
            self.merges += 1;
        }
        Some(commit)
    }

    fn serve_rest(&mut self, request: &Request, user: &str, path: &str) -> Response {
        let (mut body, parts, now) = (request.json(), path.split('/').collect::<Vec<_>>(), chrono::Utc::now());
        let at = parts
            .get(1)
            .and_then(|number| number.parse::<usize>().ok())
            .map(|number| number - 1)
            .filter(|at| *at < self.pulls.len());
        let posted = |path: &str| self.posted.iter().filter(|posted| posted["at"] == path).cloned().collect::<Vec<_>>();
        match (request.method.as_str(), &parts[..], at) {
            ("GET", [""], _) => answer(200, json!({ "full_name": "founder/shop" })),
            ("GET", ["pulls"], _) => {
                // Without its owner, the filter is ignored.
                let branch = request.parameter("head").and_then(|head| head.strip_prefix("founder:"));
                let is_listed = |pull: &&Value| {
                    (request.parameter("state") == Some("all") || pull["state"] == "open")
                        && branch.is_none_or(|branch| pull["head"]["ref"] == branch)
                };
                page(request, self.pulls.iter().filter(is_listed).cloned().collect(), None)
            }
            ("POST", ["pulls"], _)
                if self.pulls.iter().any(|pull| pull["state"] == "open" && pull["head"]["ref"] == body["head"]) =>
            {
                answer(
                    422,
                    json!({ "message": "Validation Failed", "errors": [{ "code": "custom", "message": "A pull request already exists for it." }] }),
                )
            }
            ("POST", ["pulls"], _) => {
                let (number, head) = (self.pulls.len() + 1, self.tip(&body["head"]));
                self.repository.git(&["update-ref", &format!("refs/pull/{number}/head"), &head]);
                self.pulls.push(json!({
                    "number": number, "node_id": format!("PR_{number}"), "state": "open", "title": body["title"], "body": body["body"],
                    "user": { "login": user }, "updated_at": now, "merge_commit_sha": "0".repeat(40),
                    "head": { "ref": body["head"], "sha": head, "repo": { "id": 1 } }, "base": { "ref": body["base"], "repo": { "id": 1 } },
                }));
                answer(201, self.pulls[number - 1].clone())
            }
            ("GET" | "PATCH", ["pulls", _], Some(at)) => {
                self.pulls[at].as_object_mut().unwrap().extend(body.as_object().cloned().unwrap_or_default());
                let mut pull = self.pulls[at].clone();
                pull["mergeable"] = self.merged_tree(&pull).is_some().into();
                answer(200, pull)
            }
            ("PUT", ["pulls", _, "merge"], Some(at)) => match &self.pulls[at] {
                pull if pull["state"] != "open" || self.has_queue => refusal(405, "Pull Request is not mergeable"),
                pull if user == "bot" && pull["head"]["sha"] != body["sha"] => refusal(409, "Head branch was modified"),
                _ => self.squash(at, None).map_or(refusal(405, "Merge conflict"), |commit| {
                    answer(200, json!({ "merged": true, "sha": commit }))
                }),
            },
            ("GET", ["collaborators", login, "permission"], _) => {
                let permission =
                    [("founder", "admin"), ("stranger", "read")].into_iter().find(|(known, _)| known == login);
                answer(200, json!({ "permission": permission.map_or("write", |(_, permission)| permission) }))
            }
            ("GET", ["commits", commit, "statuses"], _) => {
                page(request, posted(&format!("statuses/{commit}")).into_iter().rev().collect(), None)
            }
            ("GET", ["commits", commit, "check-runs"], _) => {
                let runs = posted("check-runs").into_iter().filter(|run| run["head_sha"] == *commit);
                let latest =
                    std::collections::BTreeMap::from_iter(runs.map(|run| (run["check_suite"].to_string(), run)));
                page(request, latest.into_values().collect(), Some("check_runs"))
            }
            ("GET", ["issues" | "deployments" | "pulls", ..], _) => {
                page(request, posted(path).into_iter().rev().collect(), None)
            }
            ("POST", ["statuses", _], _)
                if body["description"].as_str().is_some_and(|text| text.chars().count() > 140) =>
            {
                refusal(422, "Validation Failed")
            }
            ("POST", ["statuses" | "check-runs" | "issues" | "deployments" | "pulls", ..], _) => {
                if let (Some(at), Some(&"reviews")) = (at, parts.get(2)) {
                    body["state"] = body["event"]
                        .as_str()
                        .unwrap()
                        .replace("APPROVE", "APPROVED")
                        .replace("COMMENT", "COMMENTED")
                        .into();
                    (body["commit_id"], self.pulls[at]["updated_at"]) =
                        (self.pulls[at]["head"]["sha"].clone(), json!(now));
                }
                let known = json!({ "at": path, "id": self.posted.len() + 1, "user": { "login": user }, "created_at": now, "updated_at": now, "completed_at": now });
                body.as_object_mut().unwrap().extend(known.as_object().unwrap().clone());
                self.posted.push(body.clone());
                answer(201, body)
            }
            _ => refusal(404, "Not Found"),
        }
    }

    fn serve_graphql(&mut self, body: &Value) -> Value {
        let (query, variables) = (body["query"].as_str().unwrap(), &body["variables"]);
        let at = self.pulls.iter().position(|pull| pull["node_id"] == variables["id"]).unwrap();
        assert!(!query.contains("AutoMerge"), "auto-merge was armed");
        if query.contains("enqueuePullRequest") {
            if self.pulls[at]["head"]["sha"] != variables["head"] || !query.contains("expectedHeadOid: $head") {
                return json!({ "data": null, "errors": [{ "message": "The head has changed" }] });
            }
            self.queued.insert(at);
        } else if query.contains("dequeuePullRequest") {
            self.queued.remove(&at);
        }
        json!({ "data": { "node": { "isInMergeQueue": self.queued.contains(&at) } } })
    }
}

fn page(request: &Request, all: Vec<Value>, inside: Option<&str>) -> Response {
    let number: usize = request.parameter("page").map_or(1, |page| page.parse().unwrap());
    let mut next = reqwest::Url::parse("http://github.invalid/repositories/1").unwrap();
    next.query_pairs_mut()
        .extend_pairs(request.query.iter().filter(|(name, _)| name != "page"))
        .append_pair("page", &(number + 1).to_string());
    let link = if all.len() > number * 2 { format!("<{next}>; rel=\"next\"") } else { String::new() };
    let listed: Value = all.into_iter().skip(number * 2 - 2).take(2).collect();
    ([("link", link)], axum::Json(inside.map_or(listed.clone(), |name| json!({ name: listed })))).into_response()
}
