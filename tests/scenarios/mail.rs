//! Mail, by every way that it comes in. The providers are stood in for, from their documentation.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const PASSES: &str =
    "Authentication-Results: mx.shop.test; dkim=pass header.d=shop.test; spf=fail smtp.mailfrom=x.test\n";

async fn inspect(world: &World, raw: impl AsRef<[u8]>) -> Value {
    world.write("mail.eml", raw);
    world.json(&["inspect", "mail.eml"]).await.value()
}

fn multipart(fields: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |(name, value): &(&str, &[u8])| {
        [format!("--B\r\nContent-Disposition: form-data; name={name}\r\n\r\n").as_bytes(), value, b"\r\n"].concat()
    };
    fields.iter().flat_map(part).chain(*b"--B--\r\n").collect()
}

#[tokio::test]
async fn a_thread_is_one_item_by_its_headers_in_any_order_and_keeps_its_attachments() {
    let world = World::new("[weights]\n'big.test' = 10").await.with_hooks().started().await;
    let reply = world.mail(mail("b@big.test", "2", "Re: Problem", "In-Reply-To: <1@mail.test>\n", "Me too.")).await;
    let attached = "--x\n\nIt is blank.\n--x\nContent-Type: image/png; name=shot.png\nContent-Transfer-Encoding: base64\n\nAAEC\n--x--";
    let first = mail("A@one.test", "1", "Problem", "Content-Type: multipart/mixed; boundary=x\n", attached);
    assert_eq!(world.mail(first.clone()).await, reply);
    assert_eq!(world.mail(format!("Received: by another way\r\n{first}")).await, reply);
    assert_eq!(
        world
            .mail(mail("a@one.test", "3", "Other words", "References: <lost@mail.test> <2@mail.test>\n", "Still."))
            .await,
        reply
    );
    // The same subject, and even the same id, from someone else.
    assert_ne!(world.mail(mail("c@two.test", "1", "Problem", "", "Photos are sideways.")).await, reply);

    let item = world.item(&reply).await;
    assert_eq!(
        [&item["signals"], &item["weight"], &item["reporters"]],
        [&json!(3), &json!(11), &json!(["b@big.test", "a@one.test"])]
    );
    let position = item["latest_signals"][1]["position"].to_string();
    assert_has(world.why(&reply).await, &format!("a@one.test (`roost log --body {position}`): Problem [shot.png]"));
    assert_eq!(world.roost(&["log", "--body", &position, "--attachment=1"]).await.stdout, "\0\u{1}\u{2}");
    assert_lacks(world.json(&["log"]).await.stdout, ".test");
    world.finish().await;
}

#[tokio::test]
async fn mail_is_sorted_by_who_wrote_it_and_forwards_are_found_in_any_language() {
    let world = World::new("mail_addresses = ['help@shop.test']").await;
    let forward =
        |label: &str| format!("{label} : Kim <Kim@one.test>\nZzz: today\nYyy: a@shop.test\nXxx: Hi\n\nIt is blank.");
    for (subject, headers, text, kind, forwarded_from) in [
        ("Delivery failed for my order", "", "Where is it?".into(), "human", None),
        ("Out of office setting is not saved", "", "It resets.".into(), "human", None),
        ("Automatische Antwort: Hi", "", "Bin weg.".into(), "auto_reply", None),
        ("Hi", "Auto-Submitted: Auto-Replied (vacation); x=y\n", "Away.".into(), "auto_reply", None),
        ("Hi", "Auto-Submitted: no\n", "It is blank.".into(), "human", None),
        (
            "Ticket 7",
            "Auto-Submitted: auto-generated\nX-Mailer: Zendesk Mailer\n",
            "It is blank.".into(),
            "human",
            None,
        ),
        ("Sale", "List-Unsubscribe: <mailto:x@ads.test>\n", "Buy.".into(), "list", None),
        ("Hi", "Precedence: list\nList-Post: <mailto:help@shop.test>\n", "It is blank.".into(), "human", None),
        ("Hi", "List-Id: <rust.googlegroups.com>\nX-Original-Sender: a@one.test\n", "News.".into(), "list", None),
        ("Hi", "X-Failed-Recipients: x@y.test\n", "No such user.".into(), "bounce", None),
        ("Hi", "Content-Type: multipart/report; report-type=feedback-report\n", "".into(), "complaint", None),
        ("Fwd: Hi", "", forward("Від"), "human", Some("kim@one.test")),
        ("TR: Hi", "", forward("Unlisted"), "human", Some("kim@one.test")),
        (
            "Hi",
            "",
            format!("See below\n---------- Mensaje reenviado ---------\n{}", forward("De")),
            "human",
            Some("kim@one.test"),
        ),
        ("AW: Hi", "", forward("Von"), "human", None),
    ] {
        let read = inspect(&world, mail("a@one.test", "1", subject, headers, &text)).await;
        assert_eq!(
            (&read["kind"], &read["forwarded_from"]),
            (&json!(kind), &json!(forwarded_from)),
            "{subject} {headers}"
        );
    }
    let form = inspect(
        &world,
        mail("www@shop.test", "1", "Form", "Auto-Submitted: auto-generated\nReply-To: kim@one.test\n", "Hi"),
    )
    .await;
    assert_eq!((&form["reporter"], &form["may_reply"]), (&json!("kim@one.test"), &json!(false)));
}

#[tokio::test]
async fn only_the_receivers_own_verdict_for_the_writers_domain_makes_an_author_trusted() {
    let world = World::new("[mail]\nreceivers = ['mx.shop.test']\n[people.qa]\nemail = 'qa@shop.test'").await;
    let results = |rest: &str| format!("Authentication-Results: mx.shop.test; {rest}\n");
    let trusted = inspect(&world, mail("qa@shop.test", "1", "Hi", PASSES, "Blank.")).await;
    assert_eq!(
        [&trusted["author"], &trusted["verdicts"]["dkim"], &trusted["verdicts"]["spf"]],
        ["trusted_reporter", "pass", "fail"]
    );
    for headers in [
        String::new(),
        PASSES.replace("mx.shop.test", "mx.other.test"),
        results("spf=none") + PASSES,
        results("dkim=pass header.d=evil.test"),
        results("dkim=pass header.d=notshop.test; spf=pass smtp.mailfrom=x@customer.shop.test"),
        results(
            "spf=fail (sender \"x; dkim=pass header.d=shop.test\") smtp.mailfrom=\"a; dmarc=pass header.from=shop.test \"@evil.test",
        ),
        format!("{PASSES}From: qa@shop.test\n"),
        format!("{PASSES}In-Reply-To: <a-customers-mail@one.test>\n"),
    ] {
        assert_eq!(
            inspect(&world, mail("qa@shop.test", "1", "Hi", &headers, "Blank.")).await["author"],
            "anyone",
            "{headers}"
        );
    }
}

#[tokio::test]
async fn a_mail_past_a_limit_is_refused_by_name_and_enclosed_mails_cannot_pile_up() {
    let world = World::new("").await;
    world.write("old.eml", mail("a@one.test", "1", "Hi", "", "Blank.").replace('\n', ""));
    world.roost(&["inspect", "old.eml"]).await.assert_error("CR alone");
    let nested: String = (0..60)
        .map(|depth| format!("--{depth}x\nContent-Type: multipart/mixed; boundary={}x\n\n", depth + 1))
        .collect();
    for (text, says) in [
        ("--0x\n\nHi\n".repeat(1001), "more than 1000 parts"),
        (nested, "nested more than 50 deep"),
        ("x".repeat(41 << 20), "larger than 40 MB"),
    ] {
        world.write("mail.eml", mail("a@one.test", "1", "Hi", "Content-Type: multipart/mixed; boundary=0x\n", &text));
        world.roost(&["inspect", "mail.eml"]).await.assert_error(says);
    }
    let enclosing = "From: inner@one.test\nContent-Type: Message/RFC822\n\n";
    let read =
        inspect(&world, mail("a@one.test", "1", "Hi", "Content-Type: message/rfc822\n", &enclosing.repeat(50_000)))
            .await;
    assert_eq!(read["forwarded_from"], "inner@one.test");
}

#[tokio::test]
async fn each_provider_is_let_in_by_its_own_scheme_and_gives_the_same_kind_of_signal() {
    let mut world = World::new("").await.with_hooks();
    let (key, certificate) = self_signed(&world.path(""));
    let raw = |name: &str| mail(&format!("{name}@one.test"), name, name, "", "Größe is blank.");
    let outside = files(
        [
            ("/SimpleNotificationService-1.pem".into(), std::fs::read(certificate).unwrap()),
            ("/".into(), Vec::new()),
            ("/raw".into(), raw("resend").into()),
        ]
        .into(),
    )
    .await;
    outside.state().0.insert(
        "/emails/receiving/e1".into(),
        json!({ "raw": { "download_url": format!("{}/raw", outside.url) } }).to_string().into(),
    );
    world.configure(&format!(
        "[mail]\nses_topic = 'arn:aws:sns:eu-west-1:1:mail'\nsns_url = '{0}'\nresend_url = '{0}'",
        outside.url
    ));
    world.set("ROOST_MAILGUN_SIGNING_KEY", "made-up-mailgun-key");
    world.set("ROOST_RESEND_WEBHOOK_SECRET", format!("whsec_{}", BASE64_STANDARD.encode("made-up")));
    world.set("ROOST_RESEND_KEY", "made-up-resend-key");
    world.up().await;

    let now = chrono::Utc::now().timestamp();
    let postmark = |password| {
        let headers =
            json!([{ "Name": "Message-ID", "Value": "<p@mail.test>" }, { "Name": "X-Spam-Status", "Value": "Yes" }]);
        let body = json!({ "FromFull": { "Email": "postmark@one.test" }, "Subject": "postmark", "HtmlBody": "<div>Gr&ouml;ße is blank.</div>", "Headers": headers });
        world.post("mail/postmark").basic_auth("roost", Some(password)).json(&body)
    };
    let mailgun = |time: i64, name: &str| {
        let signature = hex::encode(hmac("made-up-mailgun-key", format!("{time}once")));
        world.post("mail/mailgun").form(&[
            ("timestamp", time.to_string()),
            ("token", "once".into()),
            ("signature", signature),
            ("body-mime", raw(name)),
        ])
    };
    let sendgrid = multipart(&[
        ("headers", b"From: sendgrid@one.test\nSubject: sendgrid\n"),
        ("text", b"Gr\xf6\xdfe is blank."),
        ("charsets", br#"{"text":"iso-8859-1"}"#),
        ("attachment1; filename=log.txt", b"a log"),
    ]);
    let resend = |time: i64| {
        let body = json!({ "type": "email.received", "data": { "email_id": "e1", "from": "resend@one.test", "subject": "resend" } }).to_string();
        let signature = format!("v1,AAAA v1,{}", BASE64_STANDARD.encode(hmac("made-up", format!("m1.{time}.{body}"))));
        world
            .post("mail/resend")
            .header("svix-id", "m1")
            .header("svix-timestamp", time)
            .header("svix-signature", signature)
            .body(body)
    };
    let sns = |mut message: Value, change: Value| {
        world.write(
            "signed",
            message
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| format!("{name}\n{}\n", value.as_str().unwrap()))
                .collect::<String>(),
        );
        let signature = std::process::Command::new("openssl")
            .args(["dgst", "-sha1", "-sign"])
            .args([&key, &world.path("signed")])
            .output()
            .unwrap()
            .stdout;
        let proof = json!({ "Signature": BASE64_STANDARD.encode(signature), "SignatureVersion": "1", "SigningCertURL": "https://sns.invalid/SimpleNotificationService-1.pem" });
        [proof, change]
            .into_iter()
            .for_each(|more| message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone()));
        world.post("mail/ses").body(message.to_string())
    };
    let received = json!({ "mail": { "messageId": "s1" }, "receipt": { "action": { "encoding": "BASE64" } }, "content": BASE64_STANDARD.encode(raw("ses")) });
    let ses = |topic: &str, change| {
        sns(
            json!({ "Message": received.to_string(), "MessageId": "1", "Timestamp": "t", "TopicArn": topic, "Type": "Notification" }),
            change,
        )
    };
    let topic = "arn:aws:sns:eu-west-1:1:mail";
    let subscribe = json!({ "Message": "Hi", "MessageId": "2", "SubscribeURL": "https://sns.invalid/", "Timestamp": "t", "Token": "yes", "TopicArn": topic, "Type": "SubscriptionConfirmation" });

    for request in [
        postmark(HOOK_SECRET),
        mailgun(now, "mailgun"),
        mailgun(now, "mailgun"),
        world
            .post(&format!("mail/sendgrid?token={HOOK_SECRET}"))
            .header("Content-Type", "multipart/form-data; boundary=B")
            .body(sendgrid),
        resend(now),
        sns(subscribe, json!({})),
        ses(topic, json!({})),
    ] {
        accepted(request).await;
    }
    for request in [
        postmark("guess"),
        world.post("mail/raw").body(raw("nobody")),
        mailgun(now, "replayed"),
        mailgun(now - 10 * 3600, "mailgun"),
        resend(now - 400),
        resend(now).body("{}"),
        ses("arn:aws:sns:eu-west-1:2:theirs", json!({})),
        ses(topic, json!({ "Message": "{}" })),
    ] {
        let response = request.send().await.unwrap();
        assert!(response.status() == 401 && response.headers().contains_key("www-authenticate"), "{response:?}");
    }

    for name in ["postmark", "mailgun", "sendgrid", "resend", "ses"] {
        let item = world.until_item(name).await;
        assert_eq!((&item["signals"], &item["reporters"][0]), (&json!(1), &json!(format!("{name}@one.test"))));
        assert_eq!(item["latest_signals"][0]["body"], "Größe is blank.");
        assert_eq!(item["state"] == "noise", name == "postmark");
    }
    assert_eq!(world.until_item("sendgrid").await["latest_signals"][0]["attachments"], json!(["log.txt"]));
    assert_eq!(world.items().await.len(), 5);
    world.finish().await;
    let seen = &outside.state().1;
    assert!(seen.iter().any(|request| request.parameter("Action") == Some("ConfirmSubscription")
        && request.parameter("Token") == Some("yes")));
    assert!(
        seen.iter().all(|request| request.header("authorization").is_empty() != request.path.starts_with("/emails"))
    );
}

#[tokio::test]
async fn a_mailbox_is_read_from_now_on_with_its_sent_folder_and_its_backlog_only_by_import() {
    let (mut world, dovecot) = (World::new("").await, Dovecot::start().await);
    let day = Duration::from_secs(86_400);
    dovecot.deliver("", &mail("old@one.test", "0", "Old trouble", "", "From before."), 3 * day);
    let mailbox = format!(
        "{SONNET}[schedules]\npanel = '0 0 1 1 * UTC'\n[mailboxes.support]\nhost = '127.0.0.1'\nport = {}\nuser = 'support'\n",
        dovecot.port
    );
    world.configure(&mailbox);
    world.set("ROOST_IMAP_PASSWORD", IMAP_PASSWORD);
    assert_has(world.roost(&["doctor"]).await.stdout, "FAIL  mailbox support: cannot connect");
    world.set("SSL_CERT_FILE", dovecot.path("certificate.pem").display());
    world.up().await;
    world.trigger("poll").await;
    assert_has(world.status().await, "Polled mail/support");

    dovecot.deliver("", &mail("kim@one.test", "1", "Blank page", "", "It is blank."), Duration::ZERO);
    dovecot.deliver(
        "",
        &mail("kim@one.test", "2", "Away", "Auto-Submitted: auto-replied\n", "Hiking."),
        Duration::ZERO,
    );
    dovecot.deliver(
        ".Gesendet",
        &mail("support@shop.test", "3", "Re: Blank page", "In-Reply-To: <1@mail.test>\n", "We are on it."),
        Duration::ZERO,
    );
    dovecot.deliver(".Gesendet", &mail("support@shop.test", "4", "Lunch", "", "Noon?"), Duration::ZERO);
    // A mail that the server does not give is asked for again.
    let set_modes = |mode| {
        let files = std::fs::read_dir(dovecot.path("mail/new")).unwrap();
        files.for_each(|file| {
            std::fs::set_permissions(file.unwrap().path(), std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap()
        });
    };
    set_modes(0o000);
    world.trigger("poll").await;
    assert_has(world.status().await, "Polling mail/support fails");
    set_modes(0o644);
    world.trigger("poll").await;
    let item = world.until_item("Blank page").await;
    assert_eq!((&item["reporters"], &item["latest_signals"][1]["is_answer"]), (&json!(["kim@one.test"]), &json!(true)));
    assert_eq!(world.items().await.len(), 1);
    assert_has(world.status().await, "it is an automatic reply");
    assert_eq!(std::fs::read_dir(dovecot.path("mail/new")).unwrap().count(), 3, "the mailbox was changed");

    // Mail that comes while signing in fails, and a mailbox that is renumbered, lose nothing. Then OAuth takes over.
    world.set("ROOST_IMAP_PASSWORD", "wrong");
    world.restart().await;
    dovecot.deliver("", &mail("kim@one.test", "5", "Thanks", "In-Reply-To: <3@mail.test>\n", "Good."), Duration::ZERO);
    world.trigger("poll").await;
    assert_has(world.status().await, "Polling mail/support fails: cannot sign in");
    for entry in std::fs::read_dir(dovecot.path("mail"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.file_name().to_str().unwrap().contains("dovecot"))
    {
        std::fs::remove_file(entry.path()).unwrap();
    }
    let oauth = files([("/token".into(), json!({ "access_token": IMAP_PASSWORD }).to_string().into())].into()).await;
    world.configure(&format!(
        "{mailbox}oauth = {{ token_url = '{}/token', client_id = 'roost', scope = 'imap' }}",
        oauth.url
    ));
    world.restart().await;
    world.trigger("poll").await;
    assert_eq!(world.item(id_of(&item)).await["signals"], 3, "{}", world.status().await);
    assert_eq!(oauth.state().1[0].body, "grant_type=client_credentials&client_id=roost&client_secret=wrong&scope=imap");

    assert_has(
        world.roost(&["import", "mail"]).await.stdout,
        "New items: up to 4. Judging them would cost up to about $1.34",
    );
    assert_eq!(world.items().await.len(), 1);
    assert_eq!(world.json(&["import", "mail", "--yes"]).await.value()["found"], 1);
    world.until_item("Old trouble").await;
    world.finish().await;
}
