//! What people with write access have said on a pull request. Anyone else's words count for nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use roost_config::Rank;
use roost_events::item::Item;
use roost_events::landing::Remark;
use roost_forge::{Access, Forge, OWN_MARK, Pull, Review, Stance};
use roost_policy::Approver;
use roost_services::Lenient;

use crate::round::Round;

/// A comment in the conversation is for the fixer only if it starts like this.
const SUMMONS: &str = "/roost";

#[derive(Default)]
pub struct Opinions {
    /// Of the present head, with their logins.
    pub approvers: Vec<Approver>,
    pub logins: Vec<String>,
    pub changes_requested: bool,
    reviews: Vec<Review>,
}

impl Round<'_> {
    pub async fn writer(&self, forge: &Forge<'_>, login: &str) -> Result<Option<Approver>> {
        let config = &self.context.config;
        let access = match config.person(&format!("forge:{login}")) {
            Some((_, person)) if person.role == Rank::Founder => Access::Admin,
            Some((_, person)) if person.role == Rank::Operator => forge.access(login).await?.max(Access::Write),
            _ => forge.access(login).await?,
        };
        Ok((access >= Access::Write).then(|| Approver::new(config, login, access == Access::Admin)))
    }

    pub async fn opinions(&self, forge: &Forge<'_>, pull: &Pull) -> Result<Opinions> {
        let mut by_login = BTreeMap::<_, Vec<_>>::new();
        forge
            .reviews(pull.number)
            .await?
            .into_iter()
            .for_each(|review| by_login.entry(review.login.clone()).or_default().push(review));
        let mut opinions = Opinions::default();
        for (login, reviews) in by_login {
            let Some(writer) = self.writer(forge, &login).await? else { continue };
            match reviews.iter().rfind(|review| review.stance != Stance::Comments) {
                Some(last) if last.stance == Stance::Approves && last.commit == pull.head => {
                    opinions.approvers.push(writer);
                    opinions.logins.push(login);
                }
                Some(last) => opinions.changes_requested |= last.stance == Stance::AsksForChanges,
                None => {}
            }
            opinions.reviews.extend(reviews);
        }
        Ok(opinions)
    }

    /// The remarks that no run has answered yet, and their text.
    pub async fn new_remarks(
        &self,
        forge: &Forge<'_>,
        item: &Item,
        pull: &Pull,
        opinions: &Opinions,
    ) -> Result<(Vec<Remark>, String)> {
        let mut found = Vec::new();
        for review in
            opinions.reviews.iter().filter(|review| [Stance::Comments, Stance::AsksForChanges].contains(&review.stance))
        {
            if !item.landing.has_answered(Remark::Review(review.id)) {
                found.push((Remark::Review(review.id), forge.review_text(pull.number, review).await?));
            }
        }
        for comment in forge.comments(pull.number).await? {
            let (remark, body) =
                (Remark::Comment(comment["id"].number().unwrap_or_default()), comment["body"].str().trim());
            if let Some(text) =
                body.strip_prefix(SUMMONS).filter(|_| !body.contains(OWN_MARK) && !item.landing.has_answered(remark))
                && self.writer(forge, comment["user"]["login"].str()).await?.is_some()
            {
                found.push((remark, text.trim().into()));
            }
        }
        for (text, number) in item.landing.follow_ups.iter().zip(0..) {
            if !item.landing.has_answered(Remark::FollowUp(number)) {
                found.push((Remark::FollowUp(number), self.context.log.text(Some(*text)).await?));
            }
        }
        found.retain(|(_, text)| !text.is_empty());
        let (remarks, texts): (_, Vec<_>) = found.into_iter().unzip();
        Ok((remarks, texts.join("\n\n")))
    }
}
