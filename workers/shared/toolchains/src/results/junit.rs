//! JUnit XML.

use quick_xml::events::{BytesStart, Event};

use super::{Results, Status};

/// A report that is cut short or is no JUnit XML adds nothing.
pub fn read_report(report: &[u8], results: &mut Results) {
    if let Some(cases) = junit_cases(&String::from_utf8_lossy(report)) {
        results.has_runner = true;
        cases.into_iter().for_each(|(name, status)| results.add_result(name, status));
    }
}

/// Each test in order, or `None` for anything but a whole report.
pub fn junit_cases(text: &str) -> Option<Vec<(String, Status)>> {
    let attribute = |element: &BytesStart, name: &str| {
        let value = element.try_get_attribute(name).ok()??;
        Some(value.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok()?.into_owned())
            .filter(|value| !value.is_empty())
    };
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut suites, mut cases, mut in_case) = (Vec::new(), Vec::<(String, Status)>::new(), false);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => match element.local_name().as_ref() {
                "testsuites" | "testsuite" => suites.push(attribute(&element, "name").unwrap_or_default()),
                _ if suites.is_empty() => return None,
                "testcase" => {
                    let group = attribute(&element, "classname").or(suites.last().cloned()).unwrap_or_default();
                    cases.push((
                        format!("{group}::{}", attribute(&element, "name").unwrap_or_default()),
                        Status::Passed,
                    ));
                    in_case = true;
                }
                "failure" | "error" if in_case => {
                    let body = reader.read_text(element.name()).ok()?;
                    let body = text_in(&body);
                    cases.last_mut()?.1 =
                        Status::Failed(format!("{}\n{body}", attribute(&element, "message").unwrap_or_default()));
                }
                "skipped" if in_case && cases.last()?.1 == Status::Passed => {
                    let body = text_in(&reader.read_text(element.name()).ok()?);
                    cases.last_mut()?.1 = Status::Skipped(attribute(&element, "message").unwrap_or(body));
                }
                _ => {}
            },
            Event::End(element) => match element.local_name().as_ref() {
                "testcase" => in_case = false,
                "testsuites" | "testsuite" => {
                    suites.pop();
                    if suites.is_empty() {
                        return Some(cases);
                    }
                }
                _ => {}
            },
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// An element's content, in which escaped text and CDATA sections may alternate.
fn text_in(markup: &str) -> String {
    let unescaped = |text| quick_xml::escape::unescape(text).unwrap_or(text.into());
    let mut sections = markup.split("<![CDATA[");
    let first = unescaped(sections.next().unwrap_or_default()).into_owned();
    sections
        .map(|section| section.split_once("]]>").unwrap_or((section, "")))
        .fold(first, |text, (raw, rest)| text + raw + &unescaped(rest))
}
