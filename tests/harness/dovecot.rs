//! Debian's Dovecot, with TLS and one account.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use roost_host::Account;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{free_port, open_temp_dir, send_signal, until_listening};

pub const IMAP_PASSWORD: &str = "made-up-imap-password";

pub struct Dovecot {
    pub port: u16,
    server: Child,
    folder: TempDir,
}

/// A key, and a certificate for 127.0.0.1 that it has signed itself.
pub fn self_signed(folder: &Path) -> (PathBuf, PathBuf) {
    let (key, certificate) = (folder.join("key.pem"), folder.join("certificate.pem"));
    let mut openssl = std::process::Command::new("openssl");
    openssl
        .args("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test".split(' '))
        .arg("-keyout")
        .arg(&key)
        .arg("-out")
        .arg(&certificate);
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]);
    assert!(openssl.output().unwrap().status.success());
    (key, certificate)
}

impl Dovecot {
    pub async fn start() -> Self {
        let (folder, port, account) = (open_temp_dir(), free_port(), Account::unprivileged("nobody").unwrap());
        let (key, certificate) = self_signed(folder.path());
        let id = async |option| {
            String::from_utf8(
                account
                    .command(Path::new("/usr/bin/id"), &[], "KILL")
                    .unwrap()
                    .arg(option)
                    .output()
                    .await
                    .unwrap()
                    .stdout,
            )
            .unwrap()
        };
        let (home, user, group) = (folder.path().display(), id("-un").await, id("-gn").await);
        let (user, group) = (user.trim(), group.trim());
        let config = format!(
            "base_dir = {home}/run\nstate_dir = {home}/run\nlog_path = {home}/log\nprotocols = imap\nlisten = 127.0.0.1\n\
             default_internal_user = {user}\ndefault_internal_group = {group}\ndefault_login_user = {user}\nfirst_valid_uid = 1\n\
             ssl = required\nssl_cert = <{}\nssl_key = <{}\nauth_mechanisms = plain xoauth2\nauth_failure_delay = 0\n\
             mail_location = maildir:{home}/mail\n\
             passdb {{\n driver = static\n args = password={IMAP_PASSWORD}\n}}\nuserdb {{\n driver = static\n args = home={home}\n}}\n\
             service anvil {{\n chroot =\n}}\n\
             service imap-login {{\n chroot =\n inet_listener imap {{\n  port = 0\n }}\n inet_listener imaps {{\n  port = {port}\n }}\n}}\n\
             namespace inbox {{\n inbox = yes\n mailbox Gesendet {{\n  special_use = \\Sent\n }}\n}}\n",
            certificate.display(),
            key.display(),
        );
        std::fs::write(folder.path().join("dovecot.conf"), config).unwrap();
        for mailbox in ["mail", "mail/.Gesendet"] {
            ["cur", "new", "tmp"]
                .iter()
                .for_each(|part| std::fs::create_dir_all(folder.path().join(mailbox).join(part)).unwrap());
        }
        walkdir::WalkDir::new(folder.path()).into_iter().for_each(|entry| account.give(entry.unwrap().path()).unwrap());
        let mut command: Command =
            account.command(&roost_host::program("dovecot", "dovecot-imapd").unwrap(), &[], "TERM").unwrap();
        let server =
            command.arg("-F").arg("-c").arg(folder.path().join("dovecot.conf")).kill_on_drop(false).spawn().unwrap();
        until_listening(port).await;
        Self { port, server, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `mailbox` is `""` or `".Gesendet"`.
    pub fn deliver(&self, mailbox: &str, mail: &str, age: std::time::Duration) {
        let name = format!("{}.test", chrono::Utc::now().timestamp_nanos_opt().unwrap());
        let [draft, delivered] = ["tmp", "new"].map(|part| self.path("mail").join(mailbox).join(part).join(&name));
        std::fs::write(&draft, mail).unwrap();
        std::fs::File::open(&draft).unwrap().set_modified(std::time::SystemTime::now() - age).unwrap();
        std::fs::rename(draft, delivered).unwrap();
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.path("log")).unwrap_or_default());
        }
        self.server.id().into_iter().for_each(|pid| send_signal(pid, Signal::SIGTERM));
    }
}
