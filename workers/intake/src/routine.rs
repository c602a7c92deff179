//! Intake's part of the fetch stage.

use anyhow::{Context as _, Result};
use roost_events::{Event, Record, Role, Stream};
use roost_log::Commit;
use roost_stages::{Context, Routine};

use crate::receive::settle;
use crate::{Delivery, hooks, polls};

pub struct Intake;

#[async_trait::async_trait]
impl Routine for Intake {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        let (log, config) = (&context.log, &context.config);
        match &record.event {
            Event::RoundDue(due) if context.role == Role::Fetch && config.polls().contains(&due.round) => {
                polls::poll(context, &due.round, record.time, commit).await?
            }
            Event::ImportAsked(asked) => {
                let polled = polls::import(context, asked, commit).await;
                commit.push(Stream::import(record.position), polled);
            }
            Event::DeliveryDeferred(deferred) => {
                let Some(body) = log.unless_erased(&deferred.body).await? else { return Ok(()) };
                let delivery = Delivery { label: log.value(&deferred.label).await?, body };
                let hook = hooks::named(&delivery.label.hook).context("the delivery's hook is unknown")?;
                settle(log, config, hook, &delivery, hook.complete(&delivery, config).await?).await?;
            }
            _ => {}
        }
        Ok(())
    }
}
