//! Daily work: file, list, explain, and decide.

use base64::prelude::{BASE64_STANDARD, Engine};
use roost_events::item::{Item, ItemReplied, Refusal, State as ItemState};
use roost_events::people::Rank;
use roost_events::signal::{Author, Source};
use roost_events::{Event, ItemId, Money, Position, Record, Stream};
use roost_intake::{Filing, Reading, file};
use roost_log::{Commit, Filter, ItemRow, Verdict};
use roost_runtime::trace;

use crate::wire::*;
use crate::{Answer, Call, forbidden, invalid, missing, refused, story};

pub const FOUND: usize = 25;

#[tracing::instrument(skip_all)]
pub async fn report(call: &Call, new: NewReport) -> Answer<ItemSummary> {
    let (config, is_agents) = (&call.config, call.caller.grants.is_some());
    if new.order.is_some() && (is_agents || call.caller.account.rank < Rank::Founder) {
        return Err(forbidden("an order can name any repository on this machine, so only a founder may give one"));
    }
    let content = match (new.text, new.content_base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).map_err(invalid)?,
        _ => return Err(invalid("give either text or content_base64")),
    };
    let file_name = new.file_name.as_deref().unwrap_or("the report");
    let reading = file::read(file_name, content.into(), new.reporter.as_deref(), config)
        .map_err(|error| invalid(format!("cannot read {file_name}: {error:#}")))?;
    let implied = match new.project {
        // An order brings its own repository.
        None if new.order.is_some() => Some(config.first_project()),
        None if reading.source == Source::Sentry => config.project_for_sentry(&reading.addressed_to),
        _ => None,
    };
    let project = implied.map_or_else(|| config.project_named(new.project.as_deref()), Ok).map_err(invalid)?;

    let has_command = new.order.as_ref().is_some_and(|order| {
        order.agent_command.is_some() || (order.mode.is_none() && config.fixer.agent_command.is_some())
    });
    if new.order.is_some() && !has_command && config.route(project, &["fixer"]).is_empty() {
        return Err(invalid(
            "no model is configured: set ROOST_MODEL and ROOST_MODEL_KEY or ROOST_MODEL_URL, or pass --agent-command",
        ));
    }
    let order = new.order.map(|order| (order, !new.skip_panel && !config.route(project, &["panel"]).is_empty()));
    let mut reading = Reading { kind: new.kind.unwrap_or(reading.kind), ..reading };
    // An agent may have been steered by anything that it has read.
    if is_agents {
        (reading.author, reading.source) = (Author::Anyone, Source::Feedback);
    }
    let filing = Filing { actor: &call.caller.actor(), config, project, reading, order, imported: false };
    call.find(&filing.file(&call.log).await?.item().ok_or_else(|| invalid("it opens no item"))?.0).await
}

pub async fn list_items(call: &Call, page: Page) -> Answer<Vec<ItemSummary>> {
    call.log.catch_up().await?;
    Ok(call.log.items_after(page.after, PAGE).await?.into_iter().map(summary).collect())
}

pub async fn search(call: &Call, wanted: Search) -> Answer<Found> {
    // Read first, so that nothing that is listed can be older than it.
    let seen = call.log.head().await?;
    call.log.catch_up().await?;
    let Search { view, q, source, project, program, page } = &wanted;
    let filter =
        Filter { view: *view, text: q, source: *source, project: project.as_deref(), program: program.as_deref() };
    let rows = call.log.search(&filter, i64::from(*page) * FOUND as i64, FOUND as i64 + 1).await?;
    Ok(Found { seen, has_more: rows.len() > FOUND, items: rows.into_iter().take(FOUND).map(summary).collect() })
}

pub async fn show_item(call: &Call, ShowItem { id, after }: ShowItem) -> Answer<ItemStory> {
    let mut told = story::tell(call, call.find(&id).await?, after).await?;
    if after == 0 {
        let letters = call.log.letters_about(&ItemId(told.item.id.clone())).await?;
        told.letters = call.summaries(&letters[letters.len().saturating_sub(FOUND)..]).await?;
    }
    Ok(told)
}

pub async fn approve(call: &Call, Approve { id, commit: start, reply, seen }: Approve) -> Answer<ItemSummary> {
    let (start, account) = (start.map(|start| start.trim().to_lowercase()), &call.caller.account);
    let by = (account.rank < Rank::Founder).then(|| account.id.clone());
    call.decide(&id, seen, None, |item, _, commit| {
        add_reply(item, reply.as_deref(), commit);
        start.as_ref().map_or_else(|| item.approve(), |start| item.approve_commit(start, by.clone()))
    })
    .await
}

pub async fn decline(call: &Call, Decline { id, reason, reply, seen }: Decline) -> Answer<ItemSummary> {
    call.decide(&id, seen, None, |item, _, commit| {
        add_reply(item, reply.as_deref(), commit);
        item.decline(commit.text(reason.as_deref().unwrap_or_default()))
    })
    .await
}

/// In the verdict's own commit, so that nobody is told of one that was refused.
fn add_reply(item: &Item, reply: Option<&str>, commit: &mut Commit) {
    if let Some(text) = commit.text(reply.unwrap_or_default().trim()) {
        commit.push(Stream::item(&item.id), ItemReplied { text });
    }
}

pub async fn merge(call: &Call, Merge { id, into }: Merge) -> Answer<ItemSummary> {
    let (item, other) = (call.find(&id).await?, call.find(&into).await?);
    if call.config.project_name(&item.project) != call.config.project_name(&other.project) {
        return Err(refused("the two items are in different projects"));
    }
    call.decide(&item.id, None, Some(&ItemId(other.id)), |item, chain, _| item.merge(chain)).await
}

pub async fn split(call: &Call, Which { id, seen }: Which) -> Answer<ItemSummary> {
    call.decide(&id, seen, None, |item, _, _| item.split()).await
}

pub async fn reopen(call: &Call, Which { id, seen }: Which) -> Answer<ItemSummary> {
    call.decide(&id, seen, None, |item, _, _| item.reopen()).await
}

pub async fn reopen_incident(call: &Call, Id { id }: Id) -> Answer<Vec<ItemSummary>> {
    let (first, mut reopened) = (call.find(&id).await?.id, Vec::new());
    for id in call.log.held_in(&first).await? {
        reopened.push(reopen(call, Which { id, seen: None }).await?);
    }
    if reopened.is_empty() { Err(refused(format!("{first} names no incident that holds items"))) } else { Ok(reopened) }
}

impl Call {
    /// By its id, the start of its id, or its branch.
    pub async fn find(&self, name: &str) -> Answer<ItemSummary> {
        self.log.catch_up().await?;
        let id = name.trim().trim_start_matches("roost/").split('-').next().unwrap_or_default();
        let mut found = self.log.items_starting_with(&id.to_lowercase()).await?;
        match (found.pop(), found.is_empty()) {
            (Some(row), true) => Ok(summary(row)),
            (Some(_), false) => Err(invalid(format!("several items start with {name}: give more of the id"))),
            (None, _) => Err(missing(format!("there is no item {name}: `roost items` lists them"))),
        }
    }

    /// The decision is given the chain of merges that starts at `other`.
    pub(crate) async fn decide(
        &self,
        name: &str,
        seen: Option<Position>,
        other: Option<&ItemId>,
        decision: impl Fn(&Item, &[Item], &mut Commit) -> Result<Event, Refusal>,
    ) -> Answer<ItemSummary> {
        let id = ItemId(self.find(name).await?.id);
        loop {
            let records = self.log.stream(&Stream::item(&id)).await?;
            self.refuse_if_decided(&id.0, &records, seen, Event::verdict).await?;
            let item = Item::from_records(&records).ok_or_else(|| missing(format!("there is no item {id}")))?;
            let span = trace::continuing(&item.trace, tracing::info_span!("decision"));
            let mut commit = Commit::new(self.caller.actor(), span.in_scope(trace::current));
            let chain = match other {
                Some(other) => self.log.chain_from(other, &mut commit).await?,
                None => Vec::new(),
            };
            let event = decision(&item, &chain, &mut commit).map_err(|refusal| refused(format!("{id}: {refusal}")))?;
            commit.expect(Stream::item(&id), item.version);
            commit.push(Stream::item(&id), event);
            if self.log.append(commit).await? != Verdict::Conflict {
                return self.find(&id.0).await;
            }
        }
    }

    /// Of two people who decide at once, the second is told what the first did.
    pub(crate) async fn refuse_if_decided(
        &self,
        id: &str,
        records: &[Record],
        seen: Option<Position>,
        deed: fn(&Event) -> Option<&'static str>,
    ) -> Answer<()> {
        let mut unseen = records.iter().filter(|record| seen.is_some_and(|seen| record.position > seen));
        match unseen.find_map(|record| Some((&record.actor, deed(&record.event)?))) {
            Some((actor, deed)) => {
                Err(refused(format!("{id}: {} has already {deed}", self.directory().await?.name_of(actor))))
            }
            None => Ok(()),
        }
    }
}

fn summary(row: ItemRow) -> ItemSummary {
    let waits_for = row.waits_for.filter(|_| row.state.is_active()).map(|wait| story::waits_for(wait.0));
    ItemSummary {
        id: row.id,
        title: row.title,
        state: if waits_for.is_some() { ItemState::Waiting } else { row.state },
        reporters: row.reporters,
        signals: row.signals,
        weight: row.weight,
        merged: row.merged,
        merged_into: row.merged_into,
        project: row.project,
        cost_usd: Money(row.cost).dollars(),
        waits_for: waits_for.or(row.obstacle.map(|obstacle| obstacle.0.to_string())),
        pull_request: row.pull,
        waits_until: row.waits_until,
        position: row.opened_at,
        source: row.source,
        opened: row.opened,
        awaits_commit_approval: matches!(row.need.as_deref(), Some(roost_events::item::Need::Approval(_))),
        need: row.need.map(|need| need.0.to_string()),
        scores: row.scores.0,
        is_request: row.is_request,
    }
}
