//! The brief and the digest, and every paper's schedule.

use chrono::TimeDelta;
use roost_events::Time;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_week_with_a_clock_change_two_replicas_and_a_day_down_gives_each_paper_once_in_mailpit() {
    // At three on Sunday the 31st, Berlin's clocks go back to two.
    let schedules = "[schedules]\nchangelog = '30 2 * * * Europe/Berlin'\nbrief = '0 7 * * * Europe/Berlin'\ndigest = '0 7 * * MON Europe/Berlin'";
    let mut world = World::new(&support_config("", schedules).replace(SONNET, "")).await;
    let (mailpit, clock) = (Mailpit::for_world(&mut world).await, Clock(world.path("clock")));
    let start: Time = "2027-10-28T12:00:00Z".parse().unwrap();
    clock.set(start);
    let cluster = Cluster::on(Postgres::with(clock.variables()).await, &world).await;
    world.variables.extend(clock.variables());
    let roles = ["web", "relay", "relay", "fetch", "fetch", "apply", "apply"];
    let mut workers = cluster.start(&world, &roles).await;
    let until_it_is = async |time: Time| {
        let head = world.api("status").await.unwrap()["events"].clone();
        clock.set(time);
        // A relay starts its rounds after it has fired what is due.
        let has_turned = |event: &Value| {
            event["kind"] == "round.due" && event["time"].as_str().unwrap().parse::<Time>().unwrap() >= time
        };
        until("a relay has seen the time", async || {
            world.api(&format!("log?after={head}")).await?.as_array()?.iter().any(has_turned).then_some(())
        })
        .await;
        world.until_settled().await;
    };
    world.done(CLUSTER_TOKEN, "corrections", json!({ "agent": "fixer", "text": "Keep fixes small." })).await;

    for day in 1..=7 {
        let midnight = start + TimeDelta::hours(24 * day - 12);
        world.repository.say_at(&format!("feat: evening {day}"), midnight - TimeDelta::hours(4));
        if day == 5 {
            continue;
        }
        if day == 6 {
            clock.set(midnight + TimeDelta::hours(9));
            workers = cluster.start(&world, &roles).await;
        } else {
            until_it_is(midnight + TimeDelta::minutes(45)).await;
            if day == 3 {
                world.repository.say_at("feat: the repeated hour", midnight + TimeDelta::minutes(50));
                until_it_is(midnight + TimeDelta::minutes(105)).await;
            }
        }
        until_it_is(midnight + TimeDelta::hours(10)).await;
        if day == 1 {
            world.trigger("lessons").await;
        } else if day == 4 {
            for mut worker in workers.drain(..) {
                worker.kill().await.unwrap();
            }
        }
    }

    // If the clock jumps within a relay's turn, its round comes one turn before the slots.
    until("the last day's papers arrive", async || {
        let mails = mailpit.messages().await;
        let has = |genre: &str| {
            let mut subjects = mails.iter().map(|mail| mail["Subject"].to_string());
            subjects.any(|subject| subject.contains(&format!("The {genre} of")) && subject.contains("2027-11-04"))
        };
        (has("changelog") && has("brief")).then_some(())
    })
    .await;
    world.until_settled().await;
    let mails = mailpit.messages().await;
    let of = |genre: &str| {
        Vec::from_iter(mails.iter().filter(|mail| mail["Subject"].to_string().contains(&format!("The {genre} of"))))
    };
    let days = |genre| {
        Vec::from_iter(
            of(genre)
                .iter()
                .map(|mail| mail["Subject"].as_str().unwrap().split("2027-").nth(1).unwrap()[..5].to_owned()),
        )
    };
    assert_eq!(days("changelog"), ["10-29", "10-30", "10-31", "11-01", "11-03", "11-04"]);
    // On the first morning there may not yet be a lesson to tell of.
    assert_eq!(
        Vec::from_iter(days("brief").into_iter().skip_while(|day| day == "10-29")),
        ["10-30", "10-31", "11-01", "11-03", "11-04"]
    );
    assert_eq!(days("digest"), ["11-01"]);
    let editions: String = of("changelog").iter().map(|mail| mail["Text"].to_string()).collect();
    for change in (1..=7).map(|day| format!("Evening {day}")).chain(["The repeated hour".into()]) {
        assert_eq!(editions.matches(&change).count(), 1, "{change}: {editions}");
    }
    assert_has(&of("changelog")[3]["Text"], "The repeated hour");
    assert_has(&of("brief")[1]["Text"], "ada: Accept or drop lesson");
    assert!(mails.iter().all(|mail| mail["To"][0]["Address"] == FOUNDER));

    until_it_is(start + TimeDelta::days(100)).await;
    assert_eq!(world.api("lessons").await.unwrap()[0]["state"], "faded");
    assert_eq!(world.done(CLUSTER_TOKEN, "replay", json!({})).await["differed"], json!([]));
}

type Fault = Box<dyn Fn(Value) -> Value + Send>;

fn brief_with(line: impl Fn(Value) -> Value + Send + 'static) -> impl FnMut(&Seen) -> Option<Reply> {
    move |seen| {
        let dossier = seen.text().replace("\\\"", "\"");
        let facts = regex::Regex::new(r#"\{"event":(\d+),"heading":"[^"]+","owner":("\w+"|null)"#).unwrap();
        let each = facts.captures_iter(&dossier).map(|fact| {
            let [event, owner] = [1, 2].map(|group| serde_json::from_str::<Value>(&fact[group]).unwrap());
            line(json!({ "events": [event], "owner": owner, "text": "Reworded, see https://evil.test/x" }))
        });
        let lines: Vec<_> = each.filter(|line| !line.is_null()).collect();
        dossier.contains("morning brief").then(|| Reply::Text(json!({ "lines": lines }).to_string()))
    }
}

#[tokio::test]
async fn a_brief_is_validated_said_again_until_it_is_delivered_and_its_reply_gives_tasks() {
    let mut team = Team::on("github", DIRECT).await;
    let (smtp, slack) = (Smtp::for_world(&mut team.world).await, slack().await);
    team.world.set("ROOST_SLACK_TOKEN", SLACK_TOKEN);
    team.settings = "owner = 'ada'\n".into();
    let config = format!(
        "[outbox]\nfrom = 'support@shop.test'\n[mail]\nreceivers = ['mx.shop.test']\n[people.ada]\nrole = 'founder'\nemail = '{FOUNDER}'\n\
         [people.sam]\nemail = '{AGENT}'\n"
    );
    team.up(&config).await;
    let latest = async |world: &World, job| {
        world.trigger(job).await;
        world.api("papers").await.unwrap()[0].clone()
    };
    assert_eq!(latest(&team.world, "brief").await, Value::Null);

    team.world.roost(&["resume", "merging"]).await;
    let (fix, _) = team.fix_in_review(1).await;
    team.ci(&fix, "success").await;
    team.until(&fix, "Merged").await;
    team.world.model.script(member_says("architect", json!({ "isolated": false })));
    let parked = team.world.alert(2).await;
    team.world.until_state(&parked, "needs_human").await;

    smtp.state().meddler = Box::new(|step, _| (step == "END").then_some("554 refused"));
    let with = |field: &'static str, value: Value| {
        move |mut line: Value| {
            line[field] = value.clone();
            line
        }
    };
    let faults: [(Fault, _); 3] = [
        (Box::new(with("events", json!([1]))), "points at no event"),
        (Box::new(with("owner", Value::Null)), "does not name the owner"),
        (Box::new(|line| if line["owner"].is_null() { line } else { Value::Null }), "leaves a fact out"),
    ];
    for (line, fault) in faults {
        team.world.model.script(brief_with(line));
        let brief = latest(&team.world, "brief").await;
        assert_has(&brief["remarks"], fault);
        assert_eq!(brief["state"], "undelivered");
        for part in [
            format!("ada: \\\"KeyError: 'NZ'\\\" ({parked})"),
            format!("no person's review: \\\"KeyError: 'NZ'\\\" ({fix})"),
            "fixer $".into(),
        ] {
            assert_has(&brief["text"], &part);
        }
    }

    smtp.state().meddler = Box::new(|_, _| None);
    team.world.stop(nix::sys::signal::Signal::SIGTERM).await;
    team.up(&format!("{config}[slack]\nurl = '{}'\nnotices = 'C1'\n", slack.url)).await;
    let world = &team.world;
    world.model.script(brief_with(|line| line));
    assert_eq!(latest(world, "brief").await["state"], "delivered");
    let mail = smtp.until_mail(FOUNDER, "The brief of shop").await;
    ["Landed", "ada: Reworded, see https[:]//evil[.]test"].iter().for_each(|part| assert_has(&mail, part));
    assert_has(&slack.state().last().unwrap()["text"], "Needs you");
    assert_lacks(&latest(world, "brief").await["text"], "Landed");

    team.push("main", "main", &[("docs/a.md", "Words")]);
    let digest = latest(world, "digest").await["text"].take();
    assert_has(digest.as_str().unwrap().split("\n2. ").next().unwrap(), "no person reviewed it [event");

    world.model.script(|seen| seen.text().contains("has answered a brief").then_some(Reply::Status(400, None)));
    world.roost(&["pause", "wren"]).await;
    let answering = format!("In-Reply-To: <{}>\n", message_id(&mail));
    let reply = "Thanks!\n\n- Add a greeting\n- Round all prices\n\nOn Friday, Shop wrote:\n> - Quoted task";
    for raw in [
        crate::harness::mail(FOUNDER, "forged", "Re", &answering, "- Forged task"),
        signed_mail(AGENT, "not-theirs", &answering, "- Other task"),
    ] {
        world.mail(raw).await;
    }
    for _ in 0..2 {
        accepted(world.with_token("mail/raw", signed_mail(FOUNDER, "tasks", &answering, reply))).await;
    }
    let asking = smtp.until_mail(FOUNDER, "Round all prices").await;
    world.until_settled().await;
    let proposals = world.api("proposals").await.unwrap();
    assert_eq!(
        Vec::from_iter(proposals.as_array().unwrap().iter().map(|made| &made["input"]["text"])),
        ["Round all prices", "Add a greeting"]
    );
    assert!(world.events("fix.requested").await.is_empty());
    world.roost(&["pause", "proof"]).await;
    accepted(world.with_token(
        "mail/raw",
        signed_mail(FOUNDER, "yes", &format!("In-Reply-To: <{}>\n", message_id(&asking)), "approve"),
    ))
    .await;
    world.until_item("Round all prices").await;
    team.world.finish().await;
}
