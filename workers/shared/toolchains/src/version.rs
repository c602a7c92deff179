//! Version requirements in the notations of npm, PEP 440, Poetry, Bundler and Composer.

use crate::pattern;

/// Numeric components without trailing zeros, so that lexicographic order is version order.
type Version = Vec<u32>;

#[derive(Debug, PartialEq)]
pub struct VersionRequirement {
    /// Alternatives.
    ranges: Vec<Range>,
}

#[derive(Debug, Default, PartialEq)]
struct Range {
    minimum: Version,
    exclusive_maximum: Option<Version>,
}

impl VersionRequirement {
    /// Returns `None` if `text` is not a requirement. A bare version matches all versions that start with it.
    pub fn parse(text: &str) -> Option<Self> {
        let alternatives = text.split('|').map(str::trim).filter(|alternative| !alternative.is_empty());
        let ranges: Vec<_> = alternatives.map(Range::parse).collect::<Option<_>>()?;
        (!ranges.is_empty()).then_some(Self { ranges })
    }

    pub fn accepts_version(&self, version: &str) -> bool {
        let Some(version) = parse_components(version).map(trim_zeros) else { return false };
        self.ranges.iter().any(|range| {
            version >= range.minimum && range.exclusive_maximum.as_ref().is_none_or(|maximum| version < *maximum)
        })
    }

    /// Returns conda constraints in order of preference: `default_series`, the oldest allowed series, any allowed
    /// version, and last a later release of the oldest allowed series.
    pub fn to_conda_constraints(&self, series_length: usize, default_series: Option<&str>) -> Vec<String> {
        let mut constraints = Vec::new();
        for range in &self.ranges {
            let series: Version = range.minimum.iter().copied().chain([0; 3]).take(series_length).collect();
            let same_series =
                Range { minimum: range.minimum.clone(), exclusive_maximum: Some(increment_version(&series)) };
            let (allowed, same_series) = (range.to_conda_constraint(), same_series.to_conda_constraint());
            if let Some(default_series) = default_series {
                constraints.push((0, format!("{allowed},{default_series}.*")));
                constraints.extend((!range.minimum.is_empty()).then(|| (1, format!("{allowed},{same_series}"))));
            }
            constraints.push((2, allowed));
            constraints.extend((!range.minimum.is_empty()).then_some((3, same_series)));
        }
        constraints.sort_by_key(|(preference, _)| *preference);
        constraints.into_iter().map(|(_, constraint)| constraint).collect()
    }
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        if matches!(text, "*" | "x") {
            return Some(Self::default());
        }
        let text = text.split_once(" - ").map_or(text.into(), |(first, last)| format!(">={first} <={last}"));
        let clause = pattern!(r"(>=|<=|===?|!=|~=|~>|[<>=^~])? *v?([0-9]+(?:\.[0-9]+)*)(?:\.[xX*])*");
        if !clause.replace_all(&text, "").trim_matches([' ', ',']).is_empty() {
            return None;
        }
        let mut range = Self::default();
        for captures in clause.captures_iter(&text) {
            let version = parse_components(&captures[2])?;
            let increment_prefix = |length: usize| Some(increment_version(&version[..length.clamp(1, version.len())]));
            let (minimum, maximum) = match captures.get(1).map_or("", |operator| operator.as_str()) {
                "!=" => continue,
                ">=" => (version.clone(), None),
                ">" => (increment_version(&version), None),
                "<" => (Vec::new(), Some(version.clone())),
                "<=" => (Vec::new(), increment_prefix(version.len())),
                "^" => (version.clone(), increment_prefix(if version[0] == 0 { 2 } else { 1 })),
                "~" => (version.clone(), increment_prefix(2)),
                "~=" | "~>" => (version.clone(), increment_prefix(version.len() - 1)),
                _ => (version.clone(), increment_prefix(version.len())),
            };
            range.minimum = range.minimum.max(trim_zeros(minimum));
            range.exclusive_maximum = range.exclusive_maximum.into_iter().chain(maximum.map(trim_zeros)).min();
        }
        Some(range)
    }

    /// conda orders `3.14.0rc1` before `3.14`, so the upper bound excludes pre-releases explicitly.
    fn to_conda_constraint(&self) -> String {
        let join = |version: &Version| Vec::from_iter(version.iter().map(u32::to_string)).join(".");
        let minimum = if self.minimum.is_empty() { "0".into() } else { join(&self.minimum) };
        let maximum = self.exclusive_maximum.as_ref().map(|maximum| format!(",<{}.0a0", join(maximum)));
        format!(">={minimum}{}", maximum.unwrap_or_default())
    }
}

fn parse_components(text: &str) -> Option<Version> {
    text.split('.').map(|component| component.parse().ok()).collect()
}

fn trim_zeros(mut version: Version) -> Version {
    while version.pop_if(|last| *last == 0).is_some() {}
    version
}

fn increment_version(version: &[u32]) -> Version {
    let mut next = version.to_vec();
    next.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
    next
}

/// Returns the first version number in a program's output or in an image tag.
pub fn find_version_number(text: &str) -> Option<&str> {
    Some(pattern!(r"[0-9]+(\.[0-9]+)*").find(text)?.as_str())
}

/// Converts a version as files declare it, such as `ruby-3.3.1` or `lts/iron`, to a requirement. Returns `None` for
/// `stable`, `latest` and other names that do not identify a version.
pub fn normalize_requirement(text: &str) -> Option<String> {
    const NODE_RELEASE_NAMES: [(&str, &str); 6] =
        [("fermium", "14"), ("gallium", "16"), ("hydrogen", "18"), ("iron", "20"), ("jod", "22"), ("krypton", "24")];
    let text = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    if let Some(name) = text.to_lowercase().strip_prefix("lts/") {
        return NODE_RELEASE_NAMES.iter().find(|(known, _)| *known == name).map(|(_, major)| (*major).into());
    }
    if let Some(captures) = pattern!(r"^v?([0-9]+(?:\.[0-9]+)*)(?:\.[xX*])*$").captures(text) {
        return Some(captures[1].into());
    }
    match VersionRequirement::parse(text) {
        Some(_) => Some(text.into()),
        None if text.starts_with("nightly") || text.starts_with("beta") => None,
        None => find_version_number(text).map(String::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_match_in_each_notation() {
        for (requirement, matching, not_matching) in [
            ("3.1", "3.1.4", "3.10.0"),
            ("3.13.0", "3.13", "3.13.1"),
            ("==3.13.*", "3.13.2", "3.14.0"),
            (">=3.10,<4.0", "3.12.1", "3.9.18"),
            (">= 3.9, != 3.9.7", "3.14.0", "3.8.1"),
            ("^18.17 || >=22", "26.1.0", "20.0.0"),
            ("~> 3.3.1", "3.3.9", "3.4.0"),
            ("~=3.11", "3.14.0", "4.0"),
            ("~20.9", "20.9.3", "20.10.0"),
            ("20.x", "20.19.0", "2.0"),
            ("18 - 20", "20.5.0", "21.0.0"),
            ("^7.4|^8.0", "8.3.1", "7.3.0"),
        ] {
            let parsed = VersionRequirement::parse(requirement).unwrap();
            assert!(parsed.accepts_version(matching) && !parsed.accepts_version(not_matching), "{requirement}");
        }
        for invalid in ["", "latest", "3.13; true", "99999999999"] {
            assert_eq!(VersionRequirement::parse(invalid), None, "{invalid}");
        }
    }

    #[test]
    fn an_exact_version_may_fall_back_only_to_a_later_release_of_its_series() {
        let constraints = VersionRequirement::parse("18.18").unwrap().to_conda_constraints(1, None);
        assert_eq!(constraints, [">=18.18,<18.19.0a0", ">=18.18,<19.0a0"]);
    }

    #[test]
    fn declared_versions_are_normalized() {
        for (declared, expected) in [
            ("v14.19\r\n", Some("14.19")),
            ("# comment\nruby-3.3.1", Some("3.3.1")),
            ("16.x", Some("16")),
            ("lts/Iron", Some("20")),
            ("3.12-slim-bookworm", Some("3.12")),
            (">=3.9", Some(">=3.9")),
            ("lts/*", None),
            ("stable", None),
            ("nightly-2026-01-01", None),
        ] {
            assert_eq!(normalize_requirement(declared).as_deref(), expected, "{declared}");
        }
    }
}
