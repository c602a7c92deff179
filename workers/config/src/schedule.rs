use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use roost_events::Time;
use serde::Deserialize;

/// `"on-event"`, `"off"`, or a cron line followed by a time zone: `"0 2 * * * Europe/Berlin"`.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Schedule {
    OnEvent,
    Off,
    Cron { text: String, cron: Box<Cron>, zone: TimeZone },
}

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "on-event" => return Ok(Self::OnEvent),
            "off" => return Ok(Self::Off),
            _ => {}
        }
        let (line, zone) = text.trim().rsplit_once(char::is_whitespace).unwrap_or_default();
        let zone = TimeZone::get(zone)
            .map_err(|_| r#"write "on-event", or a cron line and then a time zone, as in "0 2 * * * Europe/Berlin""#)?;
        let cron = line.parse().map_err(|error| format!("{line:?} is no cron line: {error}"))?;
        let schedule = Self::Cron { text: text.clone(), cron: Box::new(cron), zone };
        schedule.next_slot(chrono::Utc::now()).ok_or(format!("{line:?} never comes"))?;
        Ok(schedule)
    }
}

impl Schedule {
    pub fn has_slots(&self) -> bool {
        matches!(self, Self::Cron { .. })
    }

    pub fn line(&self) -> &str {
        if let Self::Cron { text, .. } = self { text } else { "" }
    }

    pub fn next_slot(&self, now: Time) -> Option<Time> {
        self.slot(now, |cron, now| cron.find_next_occurrence(now, false).ok())
    }

    pub fn last_slot(&self, now: Time) -> Option<Time> {
        self.slot(now, |cron, now| cron.find_previous_occurrence(now, true).ok())
    }

    /// In its own time zone, as `2027-01-02`.
    pub fn day_of(&self, time: Time) -> Option<String> {
        Some(self.zoned(time)?.date().to_string())
    }

    fn zoned(&self, time: Time) -> Option<ZonedDateTime> {
        let Self::Cron { zone, .. } = self else { return None };
        Some(ZonedDateTime::new(Timestamp::from_second(time.timestamp()).ok()?, zone.clone()))
    }

    fn slot(&self, now: Time, find: fn(&Cron, &ZonedDateTime) -> Option<ZonedDateTime>) -> Option<Time> {
        let Self::Cron { cron, .. } = self else { return None };
        Time::from_timestamp(find(cron, &self.zoned(now)?)?.timestamp().as_second(), 0)
    }
}

/// A time with its offset, or the start of a UTC day.
pub fn parse_time(text: &str) -> anyhow::Result<Time> {
    let day = || text.trim().parse::<chrono::NaiveDate>().map(|day| day.and_time(chrono::NaiveTime::MIN).and_utc());
    text.trim()
        .parse()
        .or_else(|_| day())
        .map_err(|_| anyhow::anyhow!("write a day as 2027-01-31, or a time as 2027-01-31T14:00:00Z"))
}
