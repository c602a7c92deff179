//! The changelog, as a command and as a daily paper.

use serde_json::{Value, json};

use crate::harness::*;

const CONFIDENTIAL: &str =
    "[confidential]\ncustomers = ['Globex Corp']\nhosts = ['shopnet.example']\ndisclosed = ['CVE-2026-1111']\n";

fn merge(repository: &Repository, commits: &[&str], message: &str) {
    repository.git(&["checkout", "--quiet", "-B", "side"]);
    commits.iter().for_each(|message| drop(repository.say(message)));
    repository.git(&["checkout", "--quiet", "main"]);
    repository.git(&["merge", "--quiet", "--no-ff", "side", "--message", message]);
}

async fn changelog(world: &World, arguments: &[&str]) -> Ran {
    world.roost(&[&["changelog", "--repo=shop"], arguments].concat()).await
}

/// Without the citations of commits, whose ids change.
fn uncited(text: &str) -> String {
    regex::Regex::new(r" \(([0-9a-f]{7}(, )?)+\)| \(\d{4}-\d\d-\d\d\)").unwrap().replace_all(text, "").into()
}

#[tokio::test]
async fn a_history_is_listed_by_release_without_its_chores_and_reverts() {
    let world = World::new("").await;
    let repository = &world.repository;
    let revert = |commit: &str| repository.git(&["revert", "--no-edit", commit]);
    let shipped = repository.say("feat(cart): add gift wrapping (#3)");
    for chore in [
        "chore: tidy",
        "Bump qs from 6.1 to 6.2 (#4)",
        "fix(ci): pin the runner",
        "Fix typo in the help",
        "refactor: split cart",
    ] {
        repository.say(chore);
    }
    repository.write("tests/test_more.py", "");
    repository.commit_as("Cover the empty cart");
    revert(&repository.say("Add one-click ordering"));
    revert(&repository.say("Add dark mode"));
    revert("HEAD");
    repository.git(&["tag", "--annotate", "--message=First", "v1.0.0"]);
    repository.git(&["tag", "deployed"]);

    merge(
        repository,
        &["wip", "Handle the comma"],
        "Merge pull request #7 from kim/prices\n\nFix prices with a decimal comma",
    );
    merge(repository, &["try"], "Merge pull request 'Add invoices as PDF' (#8) from pdf into main");
    merge(repository, &["Drop the fax option", "SHOP-12: speed up search"], "Merge branch 'side'");
    merge(
        repository,
        &["Add wish lists"],
        "Merge branch 'wish' into 'main'\n\nAdd wish lists\n\nSee merge request team/shop!9",
    );
    repository.git(&["revert", "--no-edit", "--mainline=1", "HEAD"]);
    repository.say("feat: pay by cheque (#10)");
    repository.say("Revert \"feat: pay by cheque (#10)\" (#11)\n\nReverts team/shop#10");
    repository.say("refactor(api)!: rename /basket to /cart\n\nBREAKING CHANGE: clients must\nuse the new path.");
    revert(&shipped);
    repository.git(&["tag", "v1.1.0"]);
    repository.say("fix: größere Bestellungen 注文 (#12)\r\n\r\nMore.");

    let latest = "## v1.1.0\n\n### Breaking\n\n- Api: rename /basket to /cart. Clients must use the new path.\n\n\
        ### Added\n\n- Add invoices as PDF (#8)\n\n### Changed\n\n- Speed up search\n\n### Fixed\n\n- Fix prices with a decimal comma (#7)\n\n\
        ### Removed\n\n- Drop the fax option\n\n### Reverted\n\n- Cart: add gift wrapping\n";
    let whole = format!(
        "# Changelog\n\n## Unreleased\n\n### Fixed\n\n- Größere Bestellungen 注文 (#12)\n\n{latest}\n\
         ## v1.0.0\n\n### Added\n\n- Add dark mode\n- Cart: add gift wrapping (#3)\n"
    );
    assert_eq!(uncited(&changelog(&world, &[]).await.stdout), whole);
    for range in ["--latest", "v1.0.0..v1.1.0"] {
        assert_eq!(uncited(&changelog(&world, &[range]).await.stdout), format!("# Changelog\n\n{latest}"));
    }
    assert_lacks(changelog(&world, &["--by=day"]).await.stdout, "gift wrapping");
    assert_eq!(changelog(&world, &["--json"]).await.value()["sections"][0]["entries"][0]["changes"], json!(["#12"]));

    assert_eq!(changelog(&world, &["HEAD..HEAD"]).await.stdout, "# Changelog\n\nNo changes that users would notice.\n");
    changelog(&world, &["v9..HEAD"]).await.assert_error("is no range of this repository");
    changelog(&world, &["--", "--output=written"]).await.assert_error("is no range of this repository");
    let (source, shallow) = (format!("file://{}", repository.0.display()), world.path("shallow"));
    repository.git(&["clone", "--quiet", "--depth=3", &source, shallow.to_str().unwrap()]);
    world.roost(&["changelog", "--repo=shallow"]).await.assert_error("git fetch --unshallow");
    assert_has(world.roost(&["changelog", "--repo=shallow", "HEAD~1.."]).await.stdout, "Größere");
}

#[tokio::test]
async fn secrets_people_hosts_and_holes_stay_out_and_markup_stays_text_in_every_form() {
    let world = World::new(CONFIDENTIAL).await;
    let hidden = [
        ("fix: rotate the key {}", "sk_live_madeupmadeupmadeup"),
        ("fix: stop logging {}", "0a1b2c3d4e5f60718293a4b5c6d7e8f9"),
        ("fix: set the password to {}", "hunter2x"),
        ("fix: invoices of {}", "jörg@kunde.test"),
        ("fix: a hidden {}@kunde.test", "li\u{200b}sa"),
        ("fix: calls to {}", "+49 30 5550 1234"),
        ("fix: time out on {}", "db-7.eu.internal"),
        ("fix: time out at {}", "10.20.30.40"),
        ("fix: reach {} again", "billing.shopnet.example"),
        ("fix: see {}", "https://wiki.shop.test/page"),
        ("fix: exports for {}", "GLOBEX corp"),
        ("fix: totals, reported by {}", "Maria Lopez"),
        ("fix: import for customer {}", "Initech"),
        ("fix: {} in the search box", "SQL injection"),
        ("fix(security): {}", "check the coupon owner"),
        ("fix: {}\n\nThis is CVE-2026-2222.", "escape the basket name"),
    ];
    hidden.iter().for_each(|(message, value)| drop(world.repository.say(&message.replace("{}", value))));
    let kept = [
        "Escape the title (CVE-2026-1111)",
        "Read settings.local.json and .env.local at 10:30:15",
        "Add `--dry-run` to parse_args",
    ];
    kept.iter().for_each(|text| drop(world.repository.say(&format!("fix: {text}"))));
    world.repository.say("feat: <script>alert(1)</script> ![x](//a/b) **bold** `<b>` ]]> & \u{1b}[31m {{x}}");
    for (encoding, message) in [
        ("ISO-8859-1", &b"fix: caf\xe9 menu"[..]),
        ("SHIFT_JIS", b"fix: \x92\x8d\x95\xb6 list"),
        ("no-such", b"fix: \xff odd"),
    ] {
        world.write("message", message);
        world.repository.git(&[
            "-c",
            &format!("i18n.commitEncoding={encoding}"),
            "commit",
            "--quiet",
            "--allow-empty",
            "--file=../message",
        ]);
    }

    for format in ["markdown", "json", "atom", "html"] {
        let Ran { stdout, stderr, .. } = changelog(&world, &["--format", format]).await;
        hidden.iter().for_each(|(_, value)| assert_lacks(&stdout, value));
        kept.iter()
            .chain(&["Security improvements", "Café menu", "注文 list", "Invoices of "])
            .for_each(|text| assert_has(&stdout, text));
        ["kunde", "\u{1b}"].iter().for_each(|part| assert_lacks(&stdout, part));
        assert_has(stderr, "is not UTF-8");
        if format == "markdown" {
            use pulldown_cmark::{Event, Parser, Tag};
            let is_markup = |event: &Event| {
                matches!(
                    event,
                    Event::Html(_)
                        | Event::InlineHtml(_)
                        | Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Strong)
                )
            };
            assert_eq!(Parser::new(&stdout).find(is_markup), None);
        } else if format == "atom" {
            let mut reader = quick_xml::Reader::from_str(&stdout);
            while reader.read_event().unwrap() != quick_xml::events::Event::Eof {}
        }
        assert!(format == "json" || !stdout.contains("<script"), "{stdout}");
    }
}

async fn edition(world: &World, job: &str) -> Value {
    world.trigger(job).await;
    world.api("papers").await.unwrap()[0].take()
}

#[tokio::test]
async fn a_models_edition_keeps_only_entries_that_cite_a_change_and_is_public_once_a_person_releases_it() {
    let world = World::running(CONFIDENTIAL).await;
    for message in
        ["fix: totals of Globex Corp (#1)", "feat: add coupons (#2)", "feat: add invoices (#3)", "fix: XSS in search"]
    {
        world.repository.say(message);
    }
    world.model.script(|_| {
        let entries = json!([
            { "changes": [2], "text": "You can now pay with a <b>coupon</b>." },
            { "changes": [9], "text": "Shipping is free." },
            { "changes": [], "text": "We have an app." },
            { "changes": [2], "text": "Coupons never expire." },
            { "changes": [1], "text": "Ask ada@shop.test for invoices." },
        ]);
        Some(Reply::Text(json!({ "entries": entries }).to_string()))
    });
    let draft = edition(&world, "changelog").await;
    let text = "Added: You can now pay with a <b>coupon</b>. (#2)\nAdded: Add invoices (#3)\nFixed: Totals of [removed] (#1)\nSecurity: Security improvements";
    assert_eq!((&draft["text"], &draft["state"]), (&json!(text), &json!("draft")));
    assert_has(&draft["remarks"], "cites no change");
    ["Globex", "XSS"].iter().for_each(|part| assert_lacks(world.model.seen()[0].text(), part));

    let public = async |path: &str| world.http.get(format!("{}/{path}", world.url)).send().await.unwrap();
    let id = draft["id"].to_string();
    assert_eq!(public("changelog/shop").await.status(), 404);
    assert_eq!(world.roost(&["agents", "changelog", "--rung=auto"]).await.code, 1);
    world.write("edited", text.replace("[removed]", "Globex Corp"));
    world.roost(&["papers", "release", &id, "edited"]).await.assert_error("line 3 cannot be published");
    world.write(
        "edited",
        format!("\u{feff}{}\r\n", text.replace("of [removed]", "of large orders").replace('\n', "\r\n")),
    );
    assert_eq!(world.json(&["papers", "release", &id, "edited"]).await.value()["state"], "published");
    assert_eq!(world.roost(&["papers", "discard", &id]).await.code, 1);
    for (path, part) in [
        ("shop", "&lt;b&gt;coupon"),
        ("shop.atom", "Totals of large orders"),
        ("shop.md", "- Add invoices (#3)"),
        ("shop.json", "\"#3\""),
    ] {
        assert_has(public(&format!("changelog/{path}")).await.text().await.unwrap(), part);
    }
    assert_eq!(world.events("correction.made").await[0]["deed"], "edited");

    assert_eq!(edition(&world, "changelog").await["id"], draft["id"]);
    assert_eq!(world.model.seen().len(), 1);
    let journal = edition(&world, "journal").await["text"].take();
    assert_has(&journal, "We built this: Add invoices. (#3)");
    ["ada@", "Globex", "XSS", "free"].iter().for_each(|part| assert_lacks(&journal, part));
    assert_eq!(public("journal/shop").await.status(), 404);
    world.finish().await;
}

#[tokio::test]
async fn on_gitea_editions_join_one_pull_request_and_overwrite_nobody() {
    let mut team = Team::on("gitea", DIRECT).await;
    team.settings = "changelog_file = 'NEWS.md'\n".into();
    team.up("[routes]\nchangelog = []").await;
    let world = &team.world;
    team.push("main", "main", &[("NEWS.md", "# News\r\n\r\nWhat is new.\r\n\r\n## 0.9\r\n\r\n- Old\r\n")]);
    let ship = |message: &str| {
        team.git(&["fetch", "--quiet", "{remote}", "main"]);
        team.git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]);
        let commit = world.repository.say(message);
        team.git(&["push", "--quiet", "{remote}", "HEAD:refs/heads/main"]);
        commit
    };
    let coupons = ship("feat: add coupons");
    team.push("main", "quiet", &[("shop/quiet.py", "")]);
    let label = team
        .call("founder", reqwest::Method::POST, "labels", json!({ "name": "skip-changelog", "color": "#000000" }))
        .await;
    let pull = json!({ "head": "quiet", "base": "main", "title": "Add a hidden switch", "labels": [label["id"]] });
    team.merge_when_ready(&team.call("founder", reqwest::Method::POST, "pulls", pull).await["number"]).await;
    let first = edition(world, "changelog").await;
    assert_eq!(
        (&first["state"], uncited(first["text"].as_str().unwrap())),
        (&json!("in_review"), "Added: Add coupons".into())
    );

    let branch = first["branch"].as_str().unwrap();
    team.push(
        branch,
        branch,
        &[("NEWS.md", &(team.file(branch, "NEWS.md").replace("Add coupons", "Coupons!") + "\r\n"))],
    );
    ship(&format!("Revert \"feat: add coupons\"\n\nThis reverts commit {coupons}."));
    assert_eq!(edition(world, "changelog").await["pull_request"], first["pull_request"]);
    let news = team.file(branch, "NEWS.md");
    let places = ["What is new", "### Reverted\r\n\r\n- Add coupons", "- Coupons!", "## 0.9"]
        .map(|part| news.find(part).expect(&news));
    assert!(places.is_sorted(), "{news}");

    team.merge_when_ready(&first["pull_request"]).await;
    world.trigger("landing").await;
    world.trigger("changelog").await;
    let papers = world.json(&["papers"]).await.lines();
    assert_eq!(Vec::from_iter(papers.iter().map(|paper| &paper["state"])), ["merged", "merged"]);
    assert_eq!((team.list("pulls").await.len(), world.model.seen().len()), (2, 0));
    team.world.finish().await;
}
