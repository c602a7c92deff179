//! A real SMTP server, and a scripted one for the faults that a real one will not show on demand.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::{World, free_port, spawn_quietly, test_tools, until, until_listening};

pub struct Mailpit {
    api: String,
    http: reqwest::Client,
    _server: Child,
}

impl Mailpit {
    pub async fn for_world(world: &mut World) -> Self {
        let [smtp, api] = [free_port(), free_port()];
        let mut command = Command::new(test_tools().join("links/mailpit"));
        command.args(["--smtp", &format!("127.0.0.1:{smtp}"), "--listen", &format!("127.0.0.1:{api}")]);
        command.args(["--disable-version-check", "--smtp-disable-rdns", "--smtp-auth-allow-insecure", "--database"]);
        let _server = spawn_quietly(command.arg(world.path("mailpit.db")).env("MP_SMTP_AUTH", "roost:made/up"));
        until_listening(smtp).await;
        until_listening(api).await;
        world.set("ROOST_SMTP_URL", format!("smtp://roost:made%2Fup@127.0.0.1:{smtp}"));
        Self { api: format!("http://127.0.0.1:{api}/api/v1"), http: world.http.clone(), _server }
    }

    async fn get(&self, path: &str) -> Value {
        self.http.get(format!("{}/{path}", self.api)).send().await.unwrap().json().await.unwrap()
    }

    /// Oldest first, each with its `Headers`. A recipient that only the envelope names is under `Bcc`.
    pub async fn messages(&self) -> Vec<Value> {
        let mut messages = Vec::new();
        for listed in self.get("messages?limit=500").await["messages"].as_array().unwrap().iter().rev() {
            let path = format!("message/{}", listed["ID"].as_str().unwrap());
            let mut message = self.get(&path).await;
            message["Headers"] = self.get(&format!("{path}/headers")).await;
            messages.push(message);
        }
        messages
    }

    pub async fn until_message(&self, part: &str) -> Value {
        let found = async || self.messages().await.into_iter().find(|mail| mail["Text"].to_string().contains(part));
        until(&format!("a mail says {part}"), found).await
    }
}

/// Given the step (`HELLO`, a command, or `END` after the text) and the recipient. An empty answer drops the connection.
type Meddler = Box<dyn FnMut(&str, &str) -> Option<&'static str> + Send>;

pub struct Mailbag {
    /// Recipient and text, of each mail that was not refused.
    pub taken: Vec<(String, String)>,
    pub meddler: Meddler,
}

#[derive(Clone)]
pub struct Smtp(Arc<Mutex<Mailbag>>);

impl Smtp {
    pub async fn for_world(world: &mut World) -> Self {
        let (smtp, url) = Self::at(0).await;
        world.set("ROOST_SMTP_URL", url);
        smtp
    }

    /// With its URL.
    pub async fn at(port: u16) -> (Self, String) {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let smtp = Self(Arc::new(Mutex::new(Mailbag { taken: Vec::new(), meddler: Box::new(|_, _| None) })));
        let server = smtp.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(BufReader::new(connection)));
            }
        });
        (smtp, url)
    }

    pub fn state(&self) -> MutexGuard<'_, Mailbag> {
        self.0.lock().unwrap()
    }

    /// With soft line breaks taken out.
    pub fn to(&self, address: &str) -> Vec<String> {
        self.state().taken.iter().filter(|(to, _)| to == address).map(|(_, text)| text.replace("=\r\n", "")).collect()
    }

    pub async fn until_mail(&self, address: &str, part: &str) -> String {
        until(&format!("{address} is told {part}"), async || {
            self.to(address).into_iter().find(|text| text.contains(part))
        })
        .await
    }

    async fn serve(self, mut connection: BufReader<TcpStream>) -> Option<()> {
        let (mut step, mut recipient, mut text) = ("HELLO".to_owned(), String::new(), String::new());
        loop {
            let usual = match step.as_str() {
                "HELLO" => "220 ready",
                // As Google's relay does.
                "EHLO" if text.contains("127.0.0.1") => "421 try again later",
                "DATA" => "354 go on",
                "QUIT" => "221 bye",
                _ => "250 ok",
            };
            let answer = (self.state().meddler)(&step, &recipient).unwrap_or(usual);
            if step == "END" && !answer.starts_with(['4', '5']) {
                self.state().taken.push((recipient.clone(), text));
            }
            connection
                .write_all(format!("{}\r\n", Some(answer).filter(|answer| !answer.is_empty())?).as_bytes())
                .await
                .ok()?;
            let end = if answer.starts_with("354") { "\r\n.\r\n" } else { "\n" };
            text = String::new();
            while !text.ends_with(end) {
                connection.read_line(&mut text).await.ok().filter(|read| *read > 0)?;
            }
            step = if end == "\n" { text.chars().take(4).collect() } else { "END".into() };
            if step == "RCPT" {
                recipient = text.split(['<', '>']).nth(1)?.into();
            }
        }
    }
}

pub fn message_id(mail: &str) -> &str {
    mail.split("Message-ID:").nth(1).unwrap().split(['<', '>']).nth(1).unwrap()
}
