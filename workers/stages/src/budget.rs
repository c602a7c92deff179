//! What an attempt may spend, and the counters that it draws on: the day's, its source's, its agent's and its keys'.

use anyhow::Result;
use chrono::NaiveDate;
use roost_events::Money;
use roost_events::job::{Allowance, Counter, Draw, Failure, Job, Model};
use roost_events::signal::Source;

use crate::{Context, Plan};

impl Context {
    /// Adds the draws to the plan, and gives each of its models a key.
    pub(crate) async fn reserve(
        &self,
        plan: &mut Plan,
        job: &Job,
        project: &str,
        source: Option<Source>,
    ) -> Result<Result<Allowance, Failure>> {
        let (config, today, agent) = (&self.config, chrono::Utc::now().date_naive(), job.request.task.agent());
        let (cap, mut caps, in_project) = (config.cap(project, agent), config.caps(), Counter::hash(project));
        let (day_cap, agent_cap) = (caps.day.0, cap.spend.map(|dollars| Money::from_dollars(dollars).0));
        let key_caps = plan.spec.route.iter().flat_map(|model| config.keys_of(model)).map(|(_, cap)| cap.0);
        // A cap of nothing makes the job wait, as one that has been reached does.
        caps.day = Money(key_caps.chain(agent_cap).filter(|cap| *cap > 1).fold(day_cap, i64::min));
        let allowance = match job.allowance(plan.wanted, caps) {
            Ok(allowance) => allowance,
            failed => return Ok(failed),
        };

        if job.attempts == 0 {
            let counter = Counter::AgentJobs(agent, in_project, today);
            plan.draws.push(Draw { counter, amount: 1, limit: cap.jobs.map(i64::from) });
        }
        let mut limits =
            vec![(Counter::Spend(today), Some(day_cap)), (Counter::AgentSpend(agent, in_project, today), agent_cap)];
        limits.extend(source.map(|source| (Counter::SpendOn(source, today), config.share_for(source, day_cap))));
        for limit in self.choose_keys(&mut plan.spec.route, job, allowance.spend, today).await? {
            limits.extend(Some(limit).filter(|limit| !limits.contains(limit)));
        }
        if allowance.spend > Money::ZERO {
            plan.draws.extend(limits.into_iter().map(|(counter, limit)| Draw {
                counter,
                amount: allowance.spend.0,
                limit,
            }));
        }
        Ok(Ok(allowance))
    }

    /// Each model gets the key that has used the least of its cap. One whose keys are all used up leaves the route,
    /// unless it is the last, and then the job waits for its key.
    async fn choose_keys(
        &self,
        route: &mut Vec<Model>,
        job: &Job,
        wanted: Money,
        today: NaiveDate,
    ) -> Result<Vec<(Counter, Option<i64>)>> {
        let mut choices = Vec::new();
        for mut model in route.drain(..) {
            let mut keys = Vec::new();
            for (variable, cap) in self.config.keys_of(&model) {
                let counter = Counter::KeySpend(Counter::hash(variable), today);
                let used = self.log.counter(counter).await?;
                keys.push((
                    used + wanted.0 > cap.0,
                    used as f64 / cap.0.max(1) as f64,
                    variable,
                    (counter, Some(cap.0)),
                ));
            }
            keys.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            // An attempt that follows a rate limit tries the next key.
            let with_room = keys.iter().filter(|(is_full, ..)| !is_full).count();
            let chosen = keys.get(job.attempts as usize % with_room.max(1));
            model.key = chosen.map(|(_, _, variable, _)| (*variable).into());
            choices.push((chosen.is_some_and(|(is_full, ..)| *is_full), model, chosen.map(|(.., limit)| *limit)));
        }
        match choices.iter().all(|(is_full, ..)| *is_full) {
            true => choices.truncate(1),
            false => choices.retain(|(is_full, ..)| !is_full),
        }
        route.extend(choices.iter().map(|(_, model, _)| model.clone()));
        Ok(choices.into_iter().filter_map(|(.., limit)| limit).collect())
    }
}
