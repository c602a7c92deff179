use mail_parser::{HeaderForm, Message, MessageParser};

/// An address in lower case, and its name.
pub type Mailbox = (String, Option<String>);

/// A mail's own headers, by names in any case.
pub struct Headers<'a>(pub(super) &'a Message<'a>);

impl Headers<'_> {
    /// A block of headers as names and values.
    pub fn split(block: &str) -> Vec<(String, String)> {
        let block = format!("{}\r\n\r\n", block.trim());
        let message = MessageParser::default().parse_headers(&block);
        message.iter().flat_map(list_raw_headers).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Topmost first.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        list_raw_headers(self.0).filter(move |(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The topmost, in lower case. Empty if there is none.
    pub fn lowered(&self, name: &str) -> String {
        self.all(name).next().unwrap_or_default().to_lowercase()
    }

    /// `None` if there are several, for then one is the sender's.
    pub fn only(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|_| self.all(name).count() == 1)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.headers().contains(name)
    }

    pub fn has_any_starting(&self, start: &str) -> bool {
        self.0
            .headers()
            .iter()
            .any(|header| header.raw_name().get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start)))
    }

    pub fn addresses(&self, name: &str) -> Vec<Mailbox> {
        let values = Vec::from_iter(self.0.headers().all(name).map(|header| header.parse_as(HeaderForm::Addresses)));
        let listed = values.iter().filter_map(|parsed| parsed.value().as_address()).flat_map(|list| list.mailboxes());
        let mailbox = |found: mail_parser::Mailbox| {
            let address = found.address().map(str::trim).filter(|address| !address.is_empty())?;
            Some((address.to_lowercase(), found.name().map(String::from)))
        };
        listed.filter_map(mailbox).collect()
    }

    pub fn address(&self, name: &str) -> Option<Mailbox> {
        self.addresses(name).into_iter().next()
    }

    pub fn subject(&self) -> Option<String> {
        // The parser's own accessor gives the last of several.
        let subject = self.0.headers().all("Subject").next()?.value().as_text()?;
        Some(subject.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|subject| !subject.is_empty())
    }
}

/// Returns the name and the trimmed value of each header that is UTF-8.
fn list_raw_headers<'a>(message: &'a Message) -> impl Iterator<Item = (&'a str, &'a str)> {
    message
        .headers()
        .iter()
        .filter_map(|header| Some((header.raw_name(), str::from_utf8(header.raw_value()).ok()?.trim())))
}
