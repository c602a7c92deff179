//! What a customer may be told. It goes by patterns, so it is the second guard: the first is what the job was shown.

use roost_config::{Config, Support};
use roost_dossier::{is_address_or_file, links, private_values};
use roost_events::support::Conclusion;
use roost_proof::pattern;

const MAX_CHARS: usize = 2000;

/// What the log and the configuration back.
pub struct Backing<'a> {
    pub conclusion: Conclusion,
    pub customer: &'a str,
    pub support: &'a Support,
    pub config: &'a Config,
}

/// Each is a clause that a model can act on.
pub fn faults(text: &str, backing: &Backing) -> Vec<String> {
    let mut faults = Vec::new();
    let mut refuse = |what: &str, found: Option<&str>| {
        faults.extend(found.map(|found| format!("it {what} (\"{:.60}\")", found.trim())))
    };
    let first = |pattern: &regex::Regex| pattern.find(text).map(|found| found.as_str());
    // Invisible letters would hide a word from every pattern below.
    refuse("has a hidden character", first(pattern!(r"[\p{Cf}\p{Cc}\p{Zl}\p{Zp}&&[^\n\r\t]]")));
    refuse("is too long", text.char_indices().nth(MAX_CHARS).map(|(at, _)| &text[at..]));
    refuse(
        "has a mail header",
        first(pattern!(r"(?im)^\W*(to|cc|bcc|from|subject|reply-to|content-[\w-]+|x-[\w-]+)\s*:.*")),
    );
    refuse("has markup", first(pattern!(r"</?[A-Za-z!]|\]\(|```|\{\{")));

    let is_known = |value: &str| {
        value.eq_ignore_ascii_case(backing.customer)
            || backing.config.is_own_address(value)
            || backing.support.about.contains(value)
    };
    // What it is stays out of the message, which a model and the team will read.
    refuse(
        "has a secret or someone's data",
        private_values(text).find(|(_, value)| !is_known(value)).map(|_| "an address, number or key"),
    );
    refuse("has a placeholder", first(pattern!(r"REDACTED|\[[^\]]*(?i:name|here)[^\]]*\]")));
    refuse("has a link that is not listed", unknown_link(text, backing));
    refuse("has jargon or a vendor's name", jargon(text, backing.support));
    refuse("promises what nothing backs", unbacked_promise(text, backing.conclusion));
    faults
}

/// A listed link is allowed as it stands, and no longer one that starts with it: the rest could carry facts.
fn unknown_link<'t>(text: &'t str, backing: &Backing) -> Option<&'t str> {
    let bare = |link: &str| {
        link.trim_end_matches(['.', ',', ')', '!', '?', ':', ';', '/']).trim_start_matches("https://").to_lowercase()
    };
    let is_listed = |found: &str| {
        let hosts = backing
            .support
            .links
            .iter()
            .filter_map(|link| link.split('/').nth(2))
            .chain(backing.customer.rsplit('@').next());
        backing.support.links.iter().map(String::as_str).chain(hosts).any(|known| bare(known) == bare(found))
    };
    links().find_iter(text).map(|found| found.as_str()).find(|found| !is_address_or_file(found) && !is_listed(found))
}

/// A word that the operator uses to customers is none.
fn jargon<'t>(text: &'t str, support: &Support) -> Option<&'t str> {
    let common = pattern!(
        r"(?x) \b( (?i: stack\ ?trace | traceback | exception | null\ pointer | sql | database | backend | pull\ request | commit | deploy(s|ed|ment)?
            | sandbox | dossier | webhook | smtp | dkim | spf | dmarc | greylist\w* | suppression\ list | uuid | jwt
            | sentry | supabase | postmark | mailgun | sendgrid | aws | github | gitea | postgres(ql)? | anthropic | openai | nightroost )
        | (via|by|through|from|provider,?)\ Resend | Resend's | [a-z]+(_[a-z]+)+ | [0-9a-f]{8}-[0-9a-f]{4}-\S+ | [45]\.\d\.\d{1,2} | [A-Z][a-z]+Error )\b"
    );
    let about = support.about.to_lowercase();
    let found = common.find_iter(text).map(|found| found.as_str()).find(|word| !about.contains(&word.to_lowercase()));
    let own = |word: &String| {
        regex::Regex::new(&format!(r"(?i)\b{}\b", regex::escape(word))).ok()?.find(text).map(|found| found.as_str())
    };
    found.or_else(|| support.jargon.iter().find_map(own))
}

/// Wren can change nothing, and only the outbox says that a fix is live.
fn unbacked_promise(text: &str, conclusion: Conclusion) -> Option<&str> {
    let never = pattern!(
        r"(?ix) \b( (is|are|was|be|been|now|have|has|['’]ve|['’]s|we|got)\s+((now|already|just|all|fully|been)\s+)*(fixed|resolved|repaired|patched|solved|corrected)
        | (will|['’]ll|going\ to)\s+(\w+\s+){0,2}(fix|resolve|refund|credit|reimburse) | fix\s+(is|will|has) | should\s+(now\s+work|work\s+now) | works?\s+again
        | (i|we)(\s+have|['’]ve)?\s+((now|just|already)\s+)?(refunded|credited|reset|unlocked|unblocked|removed|deleted|cancell?ed|re-?sent|upgraded|restored)
        | (has|have)\s+been\s+(refunded|credited|reset|unlocked|unblocked|restored) | (a|your|full)\s+(refund|discount)\s+(is|has|will) | guarantee
        | (by|before)\s+(tomorrow|tonight|(mon|tues|wednes|thurs|fri)day|the\s+end\s+of) | next\s+(release|update) )"
    );
    let by_a_person = pattern!(
        r"(?ix) \b( (will|['’]ll|going\ to)\s+(\w+\s+){0,2}(write|contact|call|e-?mail|reply|get\s+back|be\s+in\s+touch|reach\s+out|follow\s+up|let\s+you\s+know)
        | (you\s+will|you['’]ll)\s+hear | escalated )"
    );
    let by_the_team = pattern!(
        r"(?ix) \b( (will|['’]ll|going\ to|is|are|['’]re)\s+(\w+\s+){0,2}(look(ing)?\s+into|investigat|work(ing)?\s+on)
        | (passed|forwarded|sent|reported)\s+(\w+\s+){1,3}to\s+(our|the|a)\s+(team|engineer|developer|colleague) )"
    );
    let unbacked = [
        Some(never),
        (conclusion != Conclusion::Escalate).then_some(by_a_person),
        (conclusion == Conclusion::NotABug).then_some(by_the_team),
    ];
    unbacked.into_iter().flatten().find_map(|promise| promise.find(text)).map(|found| found.as_str())
}

/// The patterns for promises are English.
pub fn is_english(text: &str) -> bool {
    let common = pattern!(r"(?i)\b(the|you|your|and|to|that|it|is|we|for|of|this|please|have|with|not|our|if|can)\b");
    common.find_iter(text).count() * 6 >= text.split_whitespace().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, conclusion: Conclusion) -> String {
        let support = Support {
            links: vec!["https://shop.test/help".into()],
            jargon: vec!["Ledgerd".into()],
            ..Support::default()
        };
        faults(text, &Backing { conclusion, customer: "kim@one.test", support: &support, config: &Config::default() })
            .join("; ")
    }

    #[test]
    fn an_ordinary_reply_passes() {
        for (text, conclusion) in [
            (
                "Hi Kim,\n\nThe mail server at one.test is holding back our mail to kim@one.test. Please ask for the link again.",
                Conclusion::NotABug,
            ),
            (
                "You can resend it at https://shop.test/help. The file is invoice.pdf, e.g. for May. It is not fixed yet.",
                Conclusion::NotABug,
            ),
            ("Thank you. The team will look into it.", Conclusion::Bug),
            ("I am sorry. A colleague will write to you.", Conclusion::Escalate),
        ] {
            assert_eq!(check(text, conclusion), "", "{text}");
        }
    }

    #[test]
    fn each_kind_of_fault_is_named() {
        for (text, fault) in [
            ("It has been fixed.", "promises"),
            ("We’ve refunded you.", "promises"),
            ("A colleague will get back to you.", "promises"),
            ("Our team is looking into it.", "promises"),
            ("It is fi\u{200b}xed.", "hidden"),
            ("Postmark says 4.7.1.", "jargon"),
            ("Your last_sign_in_at is empty.", "jargon"),
            ("ledgerd is slow.", "jargon"),
            ("Ask lee@two.test.", "someone's data"),
            ("Use sk_live_madeupmadeupmadeup.", "secret"),
            ("See https://shop.test/help?u=kim", "link"),
            ("See https://shop.test.evil.test/help", "link"),
            ("See evil.test", "link"),
            ("See https://shop.test/help@evil.test", "link"),
            ("Hi\nBcc: boss", "header"),
            ("<img src=x>", "markup"),
        ] {
            assert!(check(text, Conclusion::NotABug).contains(fault), "{text}");
        }
    }

    #[test]
    fn only_english_counts_as_checked() {
        assert!(is_english("Hi Kim, your mail server held the link back. Please ask for it again."));
        assert!(!is_english("Hallo Kim, der Fehler ist behoben, und wir haben den Betrag erstattet."));
    }
}
