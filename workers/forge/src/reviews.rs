//! What people have said about a pull request, and whose word counts.

use roost_services::{Lenient, Trouble};
use serde_json::json;

use crate::{Forge, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stance {
    Approves,
    AsksForChanges,
    Comments,
    Withdrawn,
}

pub struct Review {
    pub id: u64,
    pub login: String,
    pub stance: Stance,
    pub commit: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Less,
    Write,
    Admin,
}

impl Forge<'_> {
    /// Those that people have submitted, oldest first.
    pub async fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let mut listed = self.list(&["pulls", &number.to_string(), "reviews"], &[]).await?;
        listed.sort_by_key(|review| (review["submitted_at"].time(), review["id"].number()));
        let reviews = listed.iter().filter(|review| review["user"]["type"] != "Bot").filter_map(|review| {
            let stance = match review["state"].str() {
                "DISMISSED" => Stance::Withdrawn,
                _ if review["dismissed"] == true => Stance::Withdrawn,
                "APPROVED" => Stance::Approves,
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Stance::AsksForChanges,
                "COMMENTED" | "COMMENT" => Stance::Comments,
                _ => return None,
            };
            let (login, commit, text) =
                (review["user"]["login"].text()?, review["commit_id"].str().into(), review["body"].str().into());
            Some(Review { id: review["id"].number()?, login, stance, commit, text })
        });
        Ok(reviews.collect())
    }

    /// A review's own text, and then its comments on lines.
    pub async fn review_text(&self, number: u64, review: &Review) -> Result<String> {
        let comments =
            self.list(&["pulls", &number.to_string(), "reviews", &review.id.to_string(), "comments"], &[]).await?;
        let lines = comments.iter().map(|comment| {
            let line = comment["diff_hunk"].str().lines().last().unwrap_or_default();
            format!("\n\nIn {}, at `{line}`:\n{}", comment["path"].str(), comment["body"].str())
        });
        Ok(lines.fold(review.text.clone(), |text, more| text + &more).trim().into())
    }

    pub async fn access(&self, login: &str) -> Result<Access> {
        match self.get(&["collaborators", login, "permission"]).await {
            Ok(found) => Ok(match found["permission"].str() {
                "admin" | "owner" => Access::Admin,
                "write" | "maintain" => Access::Write,
                _ => Access::Less,
            }),
            // Gitea tells only a repository's administrators.
            Err(Trouble::Denied(..)) if !self.is_github() => Ok(Access::Less),
            Err(trouble) if trouble.is_status(404) => Ok(Access::Less),
            Err(trouble) => Err(trouble),
        }
    }

    /// `name` is a login, or `organization/team`.
    pub async fn ask_for_review(&self, number: u64, name: &str) -> Result<()> {
        let request = name
            .split_once('/')
            .map_or(json!({ "reviewers": [name] }), |(_, team)| json!({ "team_reviewers": [team] }));
        self.post(&["pulls", &number.to_string(), "requested_reviewers"], request).await.map(drop)
    }
}
