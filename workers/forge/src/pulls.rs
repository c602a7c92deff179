//! Pull requests. The forge's own auto-merge is never used: it would outlive a push or a pause.

use reqwest::Method;
use roost_events::Time;
use roost_services::{Lenient, Trouble};
use serde_json::{Value, json};

use crate::{Forge, NAME, Result};

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    pub is_open: bool,
    pub is_merged: bool,
    pub is_draft: bool,
    /// Gitea also says so while it is still finding out.
    pub seems_unmergeable: bool,
    /// Its title and body.
    pub text: String,
    pub labels: Vec<String>,
    pub author: String,
    pub branch: String,
    /// The branch is the repository's own, and not a fork's.
    pub is_own_branch: bool,
    pub head: String,
    pub target: String,
    pub merge_commit: Option<String>,
    pub updated_at: Option<Time>,
    /// Its id in GraphQL.
    pub node: String,
}

impl Pull {
    /// An answer without a head is not taken for a pull request.
    fn from(pull: &Value) -> Result<Self> {
        let (number, head) = (
            pull["number"].number(),
            pull["head"]["sha"].as_str().filter(|sha| sha.chars().all(|digit| digit.is_ascii_hexdigit())),
        );
        let (number, head) = number.zip(head).ok_or(Trouble::Unanswered(NAME, "it is no pull request".into()))?;
        let is_merged = pull["merged"] == true || !pull["merged_at"].is_null();
        Ok(Self {
            number,
            is_open: pull["state"] != "closed",
            is_merged,
            is_draft: pull["draft"] == true,
            seems_unmergeable: pull["mergeable"] == false,
            text: format!("{}\n{}", pull["title"].str(), pull["body"].str()),
            labels: pull["labels"].list().map(|label| label["name"].str().to_lowercase()).collect(),
            author: pull["user"]["login"].str().into(),
            // Once a branch is deleted, Gitea keeps its name only as the label.
            branch: if pull["head"]["ref"].str().starts_with("refs/pull/") {
                &pull["head"]["label"]
            } else {
                &pull["head"]["ref"]
            }
            .str()
            .into(),
            is_own_branch: pull["head"]["repo"]["id"] == pull["base"]["repo"]["id"],
            head: head.into(),
            target: pull["base"]["ref"].str().into(),
            // Before the merge it names a trial merge.
            merge_commit: pull["merge_commit_sha"].text().filter(|_| is_merged),
            updated_at: pull["updated_at"].time(),
            node: pull["node_id"].str().into(),
        })
    }

    pub fn is_ours(&self) -> bool {
        self.is_own_branch && self.branch.starts_with("roost/")
    }
}

impl Forge<'_> {
    pub async fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.list(&["pulls"], &[("state", "open")]).await?.iter().map(Pull::from).collect()
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        Pull::from(&self.get(&["pulls", &number.to_string()]).await?)
    }

    /// In any state, because only an open one keeps a second from being made.
    pub async fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let head = format!("{}:{branch}", self.config.repository.split('/').next().unwrap_or_default());
        let query = if self.is_github() {
            [("state", "all"), ("head", &head)]
        } else {
            [("state", "all"), ("sort", "recentupdate")]
        };
        let is_it = |pull: &Pull| pull.branch == branch && pull.is_own_branch;
        if self.is_github() {
            return Ok(self
                .list(&["pulls"], &query)
                .await?
                .iter()
                .map(Pull::from)
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .find(is_it));
        }
        // Gitea has no such filter. One that is no longer open and that we have no record of is among the latest.
        let recent = self.api.get(&self.path(&["pulls"]), &[query[0], query[1], ("limit", "50")]).await?;
        let recent = recent.list().map(Pull::from).collect::<Result<Vec<_>>>()?;
        Ok(self.open_pulls().await?.into_iter().chain(recent).find(is_it))
    }

    /// Finds it if it exists, and otherwise opens it.
    pub async fn ensure_pull(&self, branch: &str, target: &str, title: &str, body: &str) -> Result<Pull> {
        if let Some(pull) = self.pull_from(branch).await? {
            return Ok(pull);
        }
        match self.post(&["pulls"], json!({ "head": branch, "base": target, "title": title, "body": body })).await {
            Ok(pull) => Pull::from(&pull),
            Err(trouble) => self.pull_from(branch).await?.ok_or(trouble),
        }
    }

    pub async fn rewrite(&self, number: u64, body: &str) -> Result<()> {
        self.edit(number, json!({ "body": body })).await
    }

    pub async fn close(&self, number: u64) -> Result<()> {
        self.edit(number, json!({ "state": "closed" })).await
    }

    async fn edit(&self, number: u64, fields: Value) -> Result<()> {
        self.api.write(Method::PATCH, &self.path(&["pulls", &number.to_string()]), fields).await.map(drop)
    }

    /// The forge refuses if the head is no longer `commit`. The message is given, or a squash would copy the body.
    pub async fn merge(&self, number: u64, commit: &str, title: &str, message: &str) -> Result<()> {
        let (number, method) = (number.to_string(), self.config.merge_method);
        let (verb, body) = match self.is_github() {
            true => (
                Method::PUT,
                json!({ "merge_method": method, "sha": commit, "commit_title": title, "commit_message": message }),
            ),
            false => (
                Method::POST,
                json!({ "Do": method, "head_commit_id": commit, "MergeTitleField": title, "MergeMessageField": message }),
            ),
        };
        self.api.write(verb, &self.path(&["pulls", &number, "merge"]), body).await.map(drop)
    }

    pub async fn is_queued(&self, pull: &Pull) -> Result<bool> {
        let query = "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }";
        let found = self.graphql(query, json!({ "id": pull.node })).await?["node"]["isInMergeQueue"].as_bool();
        found.ok_or(Trouble::Unanswered(NAME, "it does not say whether the pull request is queued".into()))
    }

    pub async fn enqueue(&self, pull: &Pull, commit: &str) -> Result<()> {
        let query = "mutation($id: ID!, $head: GitObjectID) { enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }";
        self.graphql(query, json!({ "id": pull.node, "head": commit })).await.map(drop)
    }

    pub async fn dequeue(&self, pull: &Pull) -> Result<()> {
        let query = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";
        self.graphql(query, json!({ "id": pull.node })).await.map(drop)
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        let api = self.api.clone().above("v3");
        let mut answer =
            api.write(Method::POST, &["graphql"], json!({ "query": query, "variables": variables })).await?;
        match answer["errors"].list().next() {
            Some(error) => Err(Trouble::Refused(NAME, 200, error["message"].str().into())),
            None => Ok(answer["data"].take()),
        }
    }
}
