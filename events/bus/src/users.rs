//! One NATS user for each role, allowed only what that role does.

use roost_events::Role;

use crate::STREAM;

pub fn inbox(role: Role) -> String {
    format!("_INBOX_roost_{role}")
}

/// The `authorization` block of a NATS server's configuration. Each user is named `roost-ROLE`.
pub fn authorization(password: impl Fn(Role) -> String) -> String {
    let user = |&role: &Role| {
        format!(
            "    {{ user: roost-{role}, password: {:?}, permissions: {{\n      publish: {:?},\n      subscribe: [\"{}.>\"] }} }}\n",
            password(role),
            may_publish(role),
            inbox(role),
        )
    };
    let users: String = Role::ALL.iter().filter(|role| role.uses_bus()).map(user).collect();
    format!("authorization {{\n  users: [\n{users}  ]\n}}\n")
}

fn may_publish(role: Role) -> Vec<String> {
    if role == Role::Relay {
        vec![
            "roost.work.*".into(),
            format!("$JS.API.STREAM.INFO.{STREAM}"),
            format!("$JS.API.STREAM.CREATE.{STREAM}"),
            format!("$JS.API.CONSUMER.INFO.{STREAM}.*"),
            format!("$JS.API.CONSUMER.CREATE.{STREAM}.>"),
            format!("$JS.API.CONSUMER.DURABLE.CREATE.{STREAM}.*"),
        ]
    } else {
        vec![
            format!("$JS.API.CONSUMER.INFO.{STREAM}.{role}"),
            format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{role}"),
            format!("$JS.ACK.{STREAM}.{role}.>"),
            // Newer servers put a domain and an account in acks.
            format!("$JS.ACK.*.*.{STREAM}.{role}.>"),
        ]
    }
}
