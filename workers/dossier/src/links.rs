//! Whatever a mail client or a chat would turn into a link.

use roost_proof::pattern;

pub fn links() -> &'static regex::Regex {
    pattern!(
        r"(?i)(?:\b[a-z][a-z0-9+.-]*://|\b(?:mailto|tel|data|javascript):\w)\S*|[\w.+-]*@?[\w-]+(?:[.。．][\w-]+)*[.。．]\p{L}{2,}\b(?:[/?#:]\S*)?"
    )
}

pub fn is_address_or_file(found: &str) -> bool {
    let found = found.trim_end_matches([':', '?']);
    !found.contains(['/', '?', '#', ':'])
        && (found.contains('@')
            || pattern!(r"(?i)^[\w-]+\.(pdf|csv|png|jpe?g|xlsx?|docx?|txt|ics|json)$").is_match(found))
}

/// For the team. A link that a steered model wrote could carry facts away when it is opened or previewed.
pub fn defang(text: &str) -> String {
    let defanged = |found: &regex::Captures| match &found[0] {
        link if is_address_or_file(link) => link.to_owned(),
        link => link.replace(':', "[:]").replace(['.', '。', '．'], "[.]"),
    };
    links().replace_all(&text.replace(|letter: char| letter.is_control() && letter != '\n', " "), defanged).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_broken_and_addresses_are_not() {
        assert_eq!(defang("kim@one.test: see https://evil.test/a"), "kim@one.test: see https[:]//evil[.]test/a");
    }
}
