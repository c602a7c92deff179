//! One try at sending a letter. It is claimed at the last moment before it could arrive, and a claim is never repeated.

use std::time::Duration;

use anyhow::{Context as _, Result};
use backon::{ExponentialBuilder, Retryable};
use chrono::{Days, TimeDelta, Utc};
use roost_config::secrets;
use roost_events::Stream;
use roost_events::job::{Counter, Draw};
use roost_events::letter::{
    AddressSuppressed, Letter, LetterAnnounced, LetterClaimed, LetterDrafted, LetterSettled, LetterState, Purpose,
};
use roost_events::paper::PaperDelivered;
use roost_events::signal::{ItemNamed, mail_name};
use roost_events::system::Ask;
use roost_forge::Forge;
use roost_log::{Commit, Verdict};
use roost_runtime::trace;
use roost_services::smtp::{Opened, Outgoing, Refusal, Rendered};
use roost_services::{Trouble, slack};
use roost_stages::Context;

use crate::route::is_suppressed;
use crate::{Route, notices, veto};

/// The first pause is 2 seconds and each is four times the last, so these take half a day.
const MAX_DEFERRALS: u32 = 8;
const ANSWERED_ALREADY: &str =
    "they have had an automatic answer since yesterday, and may be a machine that answers back";

/// How a try ends: the letter's next state, and why.
struct Ending(LetterState, String);

struct Attempt<'a> {
    context: &'a Context,
    letter: Letter,
}

/// Ready to go, with nothing sent yet.
enum Channel<'a> {
    Smtp(Box<Opened>, Rendered),
    Slack(&'a str, Option<&'a str>),
    Issue(Forge<'a>, u64),
}

pub async fn deliver(context: &Context, id: &str) -> Result<()> {
    let is_waiting = |letter: &Letter| matches!(letter.state, LetterState::Queued | LetterState::Sending);
    while context.log.letter(id).await?.is_some_and(|letter| is_waiting(&letter)) {
        let Some(_lock) = context.log.try_lock(&format!("letter/{id}")).await? else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        if let Some(letter) = context.log.letter(id).await?.filter(is_waiting) {
            Attempt { context, letter }.make().await?;
        }
    }
    Ok(())
}

impl From<Refusal> for Ending {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::ForNow(why) => Self(LetterState::Deferred, why),
            Refusal::ForGood(why, _) => Self(LetterState::Failed, why),
            Refusal::Unknown(why) => Self(LetterState::Unknown, why),
        }
    }
}

impl From<Trouble> for Ending {
    fn from(trouble: Trouble) -> Self {
        let state = match trouble {
            Trouble::Limited(..) | Trouble::Unreachable(..) => LetterState::Deferred,
            Trouble::Unanswered(..) => LetterState::Unknown,
            Trouble::Denied(..) | Trouble::Refused(..) => LetterState::Failed,
        };
        Self(state, trouble.to_string())
    }
}

impl<'a> Attempt<'a> {
    fn commit(&self) -> Commit {
        Commit::new(self.context.role, trace::current())
    }

    /// Returns without a change if a person or another worker has changed the letter meanwhile.
    async fn make(mut self) -> Result<()> {
        let Context { log, config, .. } = self.context;
        // Its lock is free, so whoever claimed it is gone.
        if self.letter.state == LetterState::Sending {
            return self.settle(Ending(LetterState::Unknown, "its worker died while sending it".into())).await;
        }
        let route = match Route::of(log, config, &self.letter.drafted.to).await? {
            Ok(route) => route,
            Err(why) => return self.settle(Ending(LetterState::Failed, why.into())).await,
        };
        let Some(text) = log.unless_erased(&self.letter.text).await? else {
            return self.settle(Ending(LetterState::Void, "its text has been erased".into())).await;
        };
        let (mut claim, mut text) = (self.commit(), String::from_utf8_lossy(&text).into_owned());
        text.extend(notices::link(config, &self.letter).map(|link| format!("\n\n{link}")));
        if let Some(ending) = self.obstacle(&route, &mut claim).await? {
            return self.settle(ending).await;
        }
        // Not by its id, which a log that was restored may give to another letter.
        let LetterDrafted { purpose, about, .. } = &self.letter.drafted;
        let what = format!("{route} {purpose} {}", about.as_ref().map_or(&text, |about| &about.item.0));
        // Read first, so that a journal that stalls holds up a letter that is not yet in doubt.
        let journal = log.journal().await?;
        let has_gone = journal.has_lost_claim(&what).await?;
        let channel = match self.open(&route, &text, &mut claim).await? {
            Ok(channel) => channel,
            Err(ending) => return self.settle(ending).await,
        };

        let stream = Stream::letter(&self.letter.id);
        claim.expect(stream.clone(), self.letter.version);
        claim.push(stream.clone(), LetterClaimed { draws: self.draws(&route) });
        let position = match log.append(claim).await? {
            Verdict::Appended(position) => position,
            Verdict::OverLimit(draw) => {
                return self.settle(Ending(LetterState::Draft, over_limit(draw.counter).into())).await;
            }
            Verdict::Conflict | Verdict::Duplicate => return Ok(()),
        };
        self.letter.version += 1;
        let sent = match journal.note_claim(&what, &stream, position).await {
            _ if has_gone => {
                Err(Ending(LetterState::Unknown, "it was sent after the backup that has been restored".into()))
            }
            Err(error) => Err(Ending(LetterState::Deferred, format!("the journal cannot note it: {error:#}"))),
            Ok(()) => self.send(channel, &text).await,
        };
        let Ending(state, why) = sent.err().unwrap_or(Ending(LetterState::Sent, String::new()));
        // Otherwise a moment without the database would turn a known fate into an unknown one.
        (async || self.settle(Ending(state, why.clone())).await)
            .retry(ExponentialBuilder::new().with_max_times(5))
            .await
    }

    async fn send(&self, channel: Channel<'_>, text: &str) -> Result<(), Ending> {
        match channel {
            Channel::Smtp(opened, mail) => Ok(opened.send(&mail).await?),
            Channel::Slack(channel, thread) => {
                Ok(slack::post(&self.context.config, channel, thread, text, &notices::buttons(&self.letter)).await?)
            }
            Channel::Issue(forge, number) => Ok(forge.comment(number, text).await?),
        }
    }

    async fn obstacle(&self, route: &Route, claim: &mut Commit) -> Result<Option<Ending>> {
        let (context, Letter { drafted, is_released, .. }) = (self.context, &self.letter);
        let held = |state, why: &str| Ok(Some(Ending(state, why.into())));
        if let Some(why) = veto::overtaken(context, drafted, claim).await? {
            return held(LetterState::Void, why);
        }
        if let Route::Mail { address, .. } = route {
            if is_suppressed(&context.log, address).await? {
                return held(
                    LetterState::Failed,
                    "mail to that address has bounced or been complained of (`roost unsuppress`)",
                );
            }
            if drafted.purpose.is_for_team() && context.config.person(address).is_none() {
                return held(LetterState::Failed, "it is for the team, and its recipient is not among the people");
            }
            let yesterday = Counter::AnswersTo(Counter::hash(address), Utc::now().date_naive() - Days::new(1));
            if drafted.purpose == Purpose::Answer && self.is_counted() && context.log.counter(yesterday).await? > 0 {
                return held(LetterState::Draft, ANSWERED_ALREADY);
            }
        }
        if !drafted.purpose.is_for_team()
            && !is_released
            && let Err(why) = veto::window(context, drafted, route, claim).await?
        {
            return held(LetterState::Draft, why);
        }
        Ok(None)
    }

    fn is_counted(&self) -> bool {
        !(self.letter.is_released || self.letter.has_drawn || self.letter.drafted.purpose == Purpose::Notice)
    }

    fn draws(&self, route: &Route) -> Vec<Draw> {
        let (limits, drafted, today) = (&self.context.config.outbox, &self.letter.drafted, Utc::now().date_naive());
        let (recipient, item) = (route.to_string(), drafted.about.as_ref().map_or("", |about| &about.item.0));
        let mut limited = vec![
            (Counter::LettersIn(Counter::hash(&format!("{item} {recipient}")), today), limits.per_thread),
            (Counter::LettersTo(Counter::hash(&recipient), today), limits.per_recipient),
            (Counter::Letters(today), limits.per_day),
        ];
        // First, because it says the most about why a letter is held.
        if drafted.purpose == Purpose::Answer {
            limited.insert(0, (Counter::AnswersTo(Counter::hash(&recipient), today), 1));
        }
        limited
            .into_iter()
            .filter(|_| self.is_counted())
            .map(|(counter, limit)| Draw { counter, amount: 1, limit: Some(limit.into()) })
            .collect()
    }

    async fn open<'r>(&self, route: &'r Route, text: &str, claim: &mut Commit) -> Result<Result<Channel<'r>, Ending>>
    where
        'a: 'r,
    {
        let Context { log, config, role, .. } = self.context;
        let (address, subject, references) = match route {
            Route::Mail { address, subject, references, .. } => (address, subject, references),
            Route::Slack { channel, thread } => return Ok(Ok(Channel::Slack(channel, thread.as_deref()))),
            Route::Issue { repository, number } => {
                let settings =
                    config.project_for_repository(repository).and_then(|name| config.projects[name].forge.as_ref());
                let no_forge = || Ending(LetterState::Failed, "no project has that repository as its forge".into());
                let Some(settings) = settings else { return Ok(Err(no_forge())) };
                return Ok(Forge::open(settings, *role)
                    .await
                    .map_err(Ending::from)
                    .and_then(|forge| Ok(Channel::Issue(forge.ok_or_else(no_forge)?, *number))));
            }
        };

        let (about, server) = (self.letter.drafted.about.as_ref(), secrets::variable(secrets::SMTP_URL));
        let project = match about {
            Some(about) => config.project(&log.item(&about.item).await?.opened.project),
            None => None,
        };
        let subject = match subject {
            Some(subject) if subject.to_lowercase().starts_with("re:") => subject.clone(),
            Some(subject) => format!("Re: {subject}"),
            None if about.is_some() => "About your report".into(),
            None => format!("[Nightroost] {}", text.lines().next().unwrap_or_default()),
        };
        let outgoing = Outgoing {
            from: config.outbox.from.as_deref().unwrap_or(if server.is_some() { "" } else { "roost@localhost" }),
            reply_to: project.and_then(|project| project.mail_addresses.first()).map(String::as_str),
            to: address,
            subject: &subject,
            token: &self.letter.token(),
            references,
            is_reply: [Purpose::Answer, Purpose::Findings].contains(&self.letter.drafted.purpose),
            text,
        };
        let mail = match outgoing.render() {
            Ok(mail) => mail,
            Err(error) => return Ok(Err(Ending(LetterState::Failed, error.to_string()))),
        };
        let Some(server) = server else { return self.write_to_folder(&mail).map(Err) };
        // Some clients name only the mail that they answer.
        if let Some(about) = about {
            claim.push(Stream::name(&mail_name(&mail.message_id)), ItemNamed { item: about.item.clone() });
        }
        match Opened::to(&server, &mail).await {
            Err(refusal @ Refusal::ForGood(_, true)) => {
                let mut commit = self.commit();
                commit.push(Stream::address(address), AddressSuppressed { on: true });
                log.append(commit).await.map(|_| Err(refusal.into()))
            }
            opened => Ok(opened.map(|opened| Channel::Smtp(Box::new(opened), mail)).map_err(Ending::from)),
        }
    }

    fn write_to_folder(&self, mail: &Rendered) -> Result<Ending> {
        let (folder, name) = (self.context.cache.with_file_name("outbox"), format!("{}.eml", self.letter.id));
        roost_host::private_folder(&folder)?;
        std::fs::write(folder.join(&name), &mail.bytes).context("cannot write to the outbox folder")?;
        Ok(Ending(
            LetterState::NotSent,
            format!("{} is not set, so it is in the data folder as outbox/{name}", secrets::SMTP_URL),
        ))
    }

    async fn settle(&self, Ending(mut state, why): Ending) -> Result<()> {
        let (log, Letter { id, drafted, deferrals, version, .. }) = (&self.context.log, &self.letter);
        if state == LetterState::Deferred && *deferrals >= MAX_DEFERRALS {
            state = LetterState::Failed;
        }
        let (mut commit, stream) = (self.commit(), Stream::letter(id));
        // That it was sent stays true, whatever else has been recorded.
        if state != LetterState::Sent {
            commit.expect(stream.clone(), *version);
        }
        let retry_at = (state == LetterState::Deferred).then(|| Utc::now() + TimeDelta::seconds(2 << (2 * deferrals)));
        let settled = LetterSettled { state, detail: commit.text(&why), retry_at };
        commit.push(stream, settled);
        if let (LetterState::Sent, Some(Ask::Tasks(paper))) = (state, &drafted.asks) {
            commit.push(Stream::paper(*paper), PaperDelivered {});
        }

        let advice = match state {
            LetterState::Draft => Some(("has not been sent", "sends it")),
            LetterState::Failed => Some(("has failed", "tries again")),
            LetterState::Unknown => Some(("may or may not have arrived", "sends it again")),
            _ => None,
        };
        // A notice about a notice would never end.
        if let Some((fate, sending)) = advice.filter(|_| drafted.purpose != Purpose::Notice) {
            commit.notice(&format!(
                "Letter {id} {fate}: {why}. `roost send {id}` {sending}, and `roost veto {id}` drops it."
            ));
        }
        log.append(commit).await?;
        if state == LetterState::Sent { self.start_windows().await } else { Ok(()) }
    }

    /// If this is lost, the drafts wait for a person.
    async fn start_windows(&self) -> Result<()> {
        let log = &self.context.log;
        for announcement in &self.letter.drafted.announces {
            let is_waiting = |draft: &Letter| {
                draft.state == LetterState::Draft && !draft.is_announced && draft.drafted.text == announcement.draft
            };
            while let Some(draft) = log.letter(&announcement.letter).await?.filter(is_waiting) {
                let (mut commit, stream) = (self.commit(), Stream::letter(&draft.id));
                commit.expect(stream.clone(), draft.version);
                commit.push(
                    stream,
                    LetterAnnounced { due_at_uptime: log.uptime().await? + i64::from(announcement.window_seconds) },
                );
                log.append(commit).await?;
            }
        }
        Ok(())
    }
}

fn over_limit(counter: Counter) -> &'static str {
    match counter {
        Counter::AnswersTo(..) => ANSWERED_ALREADY,
        Counter::LettersIn(..) => "its thread has had its letters for the day (outbox.per_thread)",
        Counter::LettersTo(..) => "its recipient has had their letters for the day (outbox.per_recipient)",
        _ => "the day's letters have been sent (outbox.per_day)",
    }
}
