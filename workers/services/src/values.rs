use roost_events::Time;
use serde_json::Value;

/// Reads another service's JSON, in which nearly any field may be null, missing or of another type.
pub trait Lenient {
    /// A string that is not empty, or a number as a string.
    fn text(&self) -> Option<String>;
    /// Empty for anything but a string.
    fn str(&self) -> &str;
    /// A whole number, also if it is written as a string.
    fn number(&self) -> Option<u64>;
    /// RFC 3339, or seconds since 1970.
    fn time(&self) -> Option<Time>;
    /// Empty for anything but an array.
    fn list(&self) -> std::slice::Iter<'_, Value>;
    /// The first of several spellings that is there.
    fn any(&self, pointers: &[&str]) -> &Value;
}

impl Lenient for Value {
    fn text(&self) -> Option<String> {
        match self {
            Self::String(text) if !text.is_empty() => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn str(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn number(&self) -> Option<u64> {
        self.as_u64().or_else(|| self.str().parse().ok())
    }

    fn time(&self) -> Option<Time> {
        let seconds = self.as_f64().or_else(|| self.str().parse().ok());
        seconds.map_or_else(|| self.str().parse().ok(), |seconds| Time::from_timestamp_millis((seconds * 1e3) as i64))
    }

    fn list(&self) -> std::slice::Iter<'_, Value> {
        self.as_array().map_or(&[][..], Vec::as_slice).iter()
    }

    fn any(&self, pointers: &[&str]) -> &Value {
        let mut found = pointers.iter().filter_map(|pointer| self.pointer(pointer));
        found.find(|found| !found.is_null() && *found != "").unwrap_or(&Value::Null)
    }
}
