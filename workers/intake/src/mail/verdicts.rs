//! Whether a mail is from whom it says. Senders can write verdicts too, so only the receiver's count.

use roost_events::mail::Verdicts;
use roost_proof::pattern;

use super::Headers;

/// What the server that took a mail says of it.
#[derive(Default)]
pub struct Received {
    pub recipients: Vec<String>,
    pub verdicts: Verdicts,
    /// Domains, or addresses in them, for which SPF or DKIM passed.
    pub passed_for: Vec<String>,
    /// The receiver has compared those with `From` itself.
    pub vouches_for_from: bool,
}

impl Received {
    pub fn from_headers(headers: &Headers, receivers: &[String]) -> Self {
        let mut received = Self::default();
        received.verdicts.spam =
            ["X-Spam-Flag", "X-Spam-Status", "X-Spam"].iter().any(|name| headers.lowered(name).starts_with("yes"));

        // Comments and quoted strings repeat what the sender wrote.
        let topmost = headers.lowered("Authentication-Results");
        let topmost = pattern!(r#""(?:[^"\\]|\\.)*"|\((?:[^()]|\([^()]*\))*\)"#).replace_all(&topmost, "");
        let first = topmost.split([';', ' ']).next().unwrap_or_default().trim();
        // Microsoft 365 leaves its name out.
        let server = if first.contains('=') { "microsoft" } else { first };
        if !receivers.iter().any(|name| name.eq_ignore_ascii_case(server)) {
            return received;
        }
        for result in topmost.split(';') {
            let mut pairs = result.split_whitespace().filter_map(|pair| pair.split_once('='));
            let (kept, property, verdict) = match pairs.next() {
                Some(("spf", verdict)) => (&mut received.verdicts.spf, &["smtp.mailfrom"][..], verdict),
                Some(("dkim", verdict)) => (&mut received.verdicts.dkim, &["header.d", "header.i"][..], verdict),
                Some(("dmarc", verdict)) => (&mut received.verdicts.dmarc, &["header.from"][..], verdict),
                _ => continue,
            };
            if verdict == "pass" {
                received
                    .passed_for
                    .extend(pairs.find(|(name, _)| property.contains(name)).map(|(_, domain)| domain.into()));
            }
            *kept = kept.take().filter(|earlier| earlier == "pass").or(Some(verdict.into()));
        }
        received
    }

    /// `writer` is absent if the mail's one `From` is not the writer's.
    pub(super) fn verdicts_for(self, writer: Option<&str>) -> Verdicts {
        let domain = |address: &str| address.rsplit('@').next().unwrap_or_default().to_lowercase();
        // A domain speaks for those below it, but a customer's subdomain does not speak for its host.
        let is_aligned = |writer: &str| {
            let passed = self.passed_for.iter().map(|passed| domain(passed)).filter(|passed| passed.contains('.'));
            passed.into_iter().any(|passed| format!(".{}", domain(writer)).ends_with(&format!(".{passed}")))
        };
        let has_failed = self.verdicts.dmarc.as_deref() == Some("fail");
        let authenticated = !has_failed && writer.is_some_and(|writer| self.vouches_for_from || is_aligned(writer));
        Verdicts { authenticated, ..self.verdicts }
    }
}
