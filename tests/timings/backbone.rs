//! The log and the stages, with nothing to do. Processes of this program stand where features and the model would.

use std::time::{Duration, Instant};

use anyhow::Result;
use roost_events::job::{Allowance, Job, JobRequested, Output, Prompt, Spec, Task, Work};
use roost_events::question::QuestionAnswered;
use roost_events::system::ConfigurationChanged;
use roost_events::{Money, Record, Role, Stream};
use roost_log::{Commit, Log};
use roost_runtime::{Handled, Turn, Worker};
use roost_stages::{Context, Failed, Hold, Plan, Routine, Stage};
use tokio::process::Command;

use crate::harness::*;
use crate::peers;

const PHASE: Duration = Duration::from_secs(10);
const WARM_UP: Duration = Duration::from_secs(3);
const IN_FLIGHT: usize = 256;

async fn log_at(url: &str) -> Log {
    Log::connect(url, roost_blobs::Store::Folder("/nonexistent".into())).await.unwrap()
}

/// With the settings that the peers' has.
async fn postgres() -> Postgres {
    let mut postgres = Postgres::start().await;
    postgres.restart_with("shared_buffers = 2GB\nmax_wal_size = 8GB\ncheckpoint_timeout = 30min").await;
    postgres
}

/// This program as a role, with that role's logins.
fn standing_in(world: &World, role: &str, part: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("STANDS_IN", part).env("ROOST_CONFIG", world.path("roost.toml"));
    command.envs(Cluster::variables(world, role)).kill_on_drop(true);
    command
}

pub async fn stand_in(part: &str) -> Result<()> {
    let variable = |name| std::env::var(name).unwrap();
    let Ok(role) = part.parse::<Role>() else {
        return append_for_a_while(part, log_at(&variable("ROOST_DATABASE_URL")).await).await;
    };
    let (bus, stop) =
        (roost_bus::Bus::connect(&variable("ROOST_NATS_URL"), role).await?, roost_runtime::stop_signal()?);
    let config = roost_config::Config::load(Some(variable("ROOST_CONFIG").as_ref()))?;
    let slots = config.workers.at_once.get();
    if role == Role::Agent {
        let agent = IdleAgent(reqwest::Client::builder().no_proxy().build()?, variable("ROOST_BROKER_URL"));
        return roost_runtime::consume(bus, role, slots, agent, stop).await;
    }
    let (log, config) = (log_at(&variable("ROOST_DATABASE_URL")).await, config.into());
    let stage =
        Stage::start(Context { role, log, config, cache: Default::default() }, Vec::new(), vec![Box::new(IdleFeature)])
            .await?;
    roost_runtime::consume(bus, role, slots, stage, stop).await
}

async fn append_for_a_while(place: &str, log: Log) -> Result<()> {
    let (started, text, own) =
        (Instant::now(), hex::encode([(); 512].map(|()| rand::random::<u8>())), rand::random::<u32>());
    let (is_blob, mut writers) = (place == "blob", tokio::task::JoinSet::new());
    for (log, text) in vec![(log, text); IN_FLIGHT] {
        writers.spawn(async move {
            while started.elapsed() < PHASE / 2 {
                let mut commit = Commit::new(Role::Fetch, String::new());
                let digest = if is_blob { hex::encode(commit.blob(&text).id) } else { text.clone() };
                commit.push(
                    Stream(format!("bench/{own}/{}", rand::random_range(0..1000))),
                    ConfigurationChanged { digest },
                );
                log.append(commit).await.unwrap();
            }
        });
    }
    writers.join_all().await;
    Ok(())
}

pub async fn appends() {
    let (world, mut rates) = (World::new("").await, Vec::new());
    let cluster = Cluster::on(postgres().await, &world).await;
    let (log, owner) =
        (log_at(&cluster.postgres.url).await, sqlx::PgPool::connect(&cluster.postgres.url).await.unwrap());
    for place in ["warm-up", "event", "blob"] {
        // As before each phase of the limits. Postgres then writes its log over old files.
        sqlx::raw_sql("CHECKPOINT").execute(&owner).await.unwrap();
        let (before, started) = (log.head().await.unwrap(), Instant::now());
        for mut process in [(); 3].map(|()| standing_in(&world, "fetch", place).spawn().unwrap()) {
            assert!(process.wait().await.unwrap().success());
        }
        let rate = (log.head().await.unwrap() - before) as f64 / started.elapsed().as_secs_f64();
        if place != "warm-up" {
            rates.push(("/batch100_rows_per_s", rate));
            println!("appends from three processes, with 1 KB in the {place}: {rate:.0} a second");
        }
    }
    assert_eq!(log.check().await.unwrap().faults, []);
    drop(cluster);
    peers::compare("limits.py", &[rates[0], rates[1], ("/locked_commits_per_s", rates[0].1)]).await;
}

struct IdleFeature;

#[async_trait::async_trait]
impl Routine for IdleFeature {
    async fn react(&self, _: &Context, _: &Record, _: &mut Commit) -> Result<()> {
        Ok(())
    }

    fn handles(&self, _: Task) -> bool {
        true
    }

    async fn fetch(&self, _: &Context, _: &Job) -> Result<Plan, Hold> {
        let work = Work::Answer { prompt: Prompt::new("", String::new()), ask: String::new(), schema: true.into() };
        Ok(Plan::new(Spec::new(work, None), Allowance { spend: Money::ZERO, seconds: 60, tool_calls: 0 }))
    }

    async fn apply(&self, _: &Context, job: &Job, result: Result<Output, Failed>, commit: &mut Commit) -> Result<()> {
        anyhow::ensure!(result.is_ok(), "the job failed");
        let answered = QuestionAnswered { question: job.id.0, analysis: commit.blob("") };
        commit.push(Stream("answers".into()), answered);
        Ok(())
    }
}

struct IdleAgent(reqwest::Client, String);

#[async_trait::async_trait]
impl Worker for IdleAgent {
    async fn handle(&self, Turn { message, mut slot, .. }: Turn) -> Result<Handled> {
        let claimant = Claimant::new(&self.0, &self.1, message.position, &message.token.unwrap_or_default());
        if claimant.claim().await.is_some() {
            slot.release();
            claimant.answer(true.into(), Vec::new()).await;
        }
        Ok(Handled::Done)
    }
}

/// Only at the number that the peer has in flight can each stage hold them all.
pub async fn jobs() {
    let (by_default, p50) = jobs_with("", "with the defaults").await;
    let (rate, _) = jobs_with(&format!("[workers]\nat_once = {IN_FLIGHT}"), "with as many slots").await;
    let ours = [("/saturated/per_s", by_default), ("/saturated/per_s", rate), ("/serial/p50_ms", p50)];
    peers::compare("peer_restate.py", &ours).await;
}

/// Jobs a second, and the milliseconds of one alone.
async fn jobs_with(config: &str, how: &str) -> (f64, f64) {
    let world = World::new("").await;
    world.write("roost.toml", config);
    let cluster = Cluster::on(postgres().await, &world).await;
    let mut workers = cluster.start(&world, &["web", "relay", "broker"]).await;
    let broker = format!("http://{}", cluster.broker);
    workers.extend(
        ["fetch", "agent", "apply"]
            .map(|role| standing_in(&world, role, role).env("ROOST_BROKER_URL", &broker).spawn().unwrap()),
    );
    let log = log_at(&cluster.postgres.url).await;
    let submit = async |_| {
        let mut commit = Commit::new("owner", String::new());
        commit.push(
            Stream("canary/default".into()),
            JobRequested { task: Task::Analyse, spent_before: Money::ZERO, attended: false },
        );
        log.append(commit).await.unwrap();
    };
    let done = async || log.version(&Stream("answers".into())).await.unwrap();

    let saturate = async |length: Duration| {
        let (started, first) = (Instant::now(), done().await);
        let mut submitted = first;
        while started.elapsed() < length {
            let wanted = done().await + IN_FLIGHT as i64;
            futures::future::join_all((submitted..wanted).map(submit)).await;
            submitted = wanted;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        until("all are done", async || (done().await == submitted).then_some(())).await;
        (submitted - first) as f64 / started.elapsed().as_secs_f64()
    };

    // The peer's phases, in its order.
    saturate(WARM_UP).await;
    let (first, mut watch, mut times) = (done().await, log.watch().await.unwrap(), Vec::new());
    for number in first..first + 1000 {
        let started = Instant::now();
        submit(number).await;
        while done().await <= number {
            // The last commit of a job opens no work, but may be heard together with one that does.
            let ending = async { while watch.next_append().await.unwrap() {} };
            let _ = tokio::time::timeout(Duration::from_millis(50), ending).await;
        }
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    drop(watch);
    times.sort_by(f64::total_cmp);
    println!("one job at a time: p50 {:.1} ms, p99 {:.1} ms", times[500], times[990]);

    let rate = saturate(PHASE).await;
    println!("jobs, {IN_FLIGHT} at a time, {how}: {rate:.0} a second");
    (rate, times[500])
}
