//! Rust keeps tests in its source files. This takes the two apart, so that each can be tried without the other.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A file's test items, and its inline modules, each by the path of the module that it is in.
#[derive(Default)]
struct Outline {
    tests: Vec<(String, Range<usize>)>,
    /// With the place of each one's closing brace.
    modules: Vec<(String, usize)>,
}

const MAX_MODULE_DEPTH: usize = 32;

impl Outline {
    /// Text that is no Rust has no tests.
    fn of(text: &str) -> Self {
        let mut outline = Self { tests: Vec::new(), modules: vec![(String::new(), text.len())] };
        // The lexer's offsets would not count a byte order mark.
        if let Ok(tokens) = text.replacen('\u{feff}', "   ", 1).parse() {
            outline.read(tokens, "");
        }
        // It keeps every text that it has read, for as long as its thread lives.
        proc_macro2::extra::invalidate_current_thread_spans();
        outline
    }

    fn read(&mut self, tokens: TokenStream, module: &str) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let ends_item = |token: &TokenTree| match token {
            TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
            token => is_punct(token, ';'),
        };
        let mut rest = &tokens[..];
        while let Some(end) = rest.iter().position(ends_item) {
            // As in `use a::{b, c};`.
            let end = end + usize::from(rest.get(end + 1).is_some_and(|next| is_punct(next, ';')));
            let mut item;
            (item, rest) = rest.split_at(end + 1);
            // Attributes of the module itself, which come before its first item.
            while let [hash, bang, _, after @ ..] = item
                && is_punct(hash, '#')
                && is_punct(bang, '!')
            {
                item = after;
            }
            match item {
                [first, .., last] if item.windows(2).any(marks_test) => {
                    self.tests.push((module.into(), first.span().byte_range().start..last.span().byte_range().end));
                }
                [.., TokenTree::Ident(keyword), name, TokenTree::Group(body)]
                    if keyword == "mod" && module.matches('/').count() < MAX_MODULE_DEPTH =>
                {
                    let inner = format!("{module}/{name}");
                    self.read(body.stream(), &inner);
                    self.modules.push((inner, body.span_close().byte_range().start));
                }
                _ => {}
            }
        }
    }
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn marks_test(pair: &[TokenTree]) -> bool {
    let [hash, TokenTree::Group(attribute)] = pair else { return false };
    let text = attribute.span().source_text().unwrap_or_default().replace(char::is_whitespace, "");
    is_punct(hash, '#') && crate::pattern!(r"^\[(cfg\((all\()?test[,)]|(\w+::)?(test|rstest)[\](])").is_match(&text)
}

/// The lines of `text` that are tests, counted from 1.
pub fn test_lines(text: &str) -> Vec<std::ops::RangeInclusive<usize>> {
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    Outline::of(text).tests.into_iter().map(|(_, range)| line_at(range.start)..=line_at(range.end)).collect()
}

/// `code` with the tests of `tests` in place of its own. Those of a module that `code` lacks are left out.
pub fn graft(code: &str, tests: &str) -> String {
    let (ours, theirs) = (Outline::of(code), Outline::of(tests));
    let mut edits: Vec<_> = ours.tests.into_iter().map(|(_, range)| (range, String::new())).collect();
    for (module, end) in ours.modules {
        let items = theirs.tests.iter().filter(|(theirs, _)| *theirs == module);
        edits.push((end..end, items.map(|(_, range)| format!("\n{}\n", &tests[range.clone()])).collect()));
    }
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    edits.into_iter().fold(code.to_owned(), |mut text, (range, replacement)| {
        text.replace_range(range, &replacement);
        text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_move_between_versions_and_stay_in_their_modules() {
        let version = |n: u8| {
            format!(
                "//! Größe {n}\n#[cfg(test)]\nuse a::{{b{n}, c}};\nconst TEXT: &str = \"#[test] }} {n}\";\n\
                 mod inner {{\n    fn f() -> u8 {{ {n} }}\n    #[tokio::test]\n    async fn t{n}() {{}}\n}}\n\
                 /// Tests\n#[cfg(all(test, unix))]\nmod tests {{ fn u{n}() {{}} }}\n#[cfg(not(test))]\nfn real{n}() {{}}\n"
            )
        };
        let grafted: String = graft(&version(1), &version(2)).split_whitespace().collect();
        let expected = "//!Größe1constTEXT:&str=\"#[test]}1\";modinner{fnf()->u8{1}#[tokio::test]asyncfnt2(){}}\
            #[cfg(not(test))]fnreal1(){}#[cfg(test)]usea::{b2,c};///Tests#[cfg(all(test,unix))]modtests{fnu2(){}}";
        assert_eq!(grafted, expected);
        assert_eq!(test_lines(&version(1)), [2..=3, 7..=8, 10..=12]);
    }

    #[test]
    fn deep_nesting_and_broken_text_are_only_code() {
        for text in ["mod a {".repeat(50_000) + &"}".repeat(50_000), "fn f( {".into()] {
            assert_eq!(graft(&text, ""), text);
        }
    }
}
