//! Drawn in SVG, by attributes alone: the content policy allows no inline style.

use maud::{Html, html};
use roost_commands::wire::DaySpend;
use roost_events::item::Member;

use crate::parts::{capital, usd};

fn extremes(scores: &[(Member, u8)]) -> Option<(u8, u8)> {
    let scores = scores.iter().map(|(_, score)| *score);
    scores.clone().min().zip(scores.max())
}

fn place(score: u8) -> String {
    format!("{}%", 5 + (u32::from(score) - 1) * 10)
}

/// All scores on one line from 1 to 10. `spread` is where the rules call them too far apart.
pub fn score_strip(scores: &[(Member, u8)], spread: u8) -> Html {
    html! {
        @if let Some((low, high)) = extremes(scores) {
            svg.strip.apart[high - low >= spread] role="img" aria-label={ "Scores from " (low) " to " (high) } {
                line.track x1="5%" x2="95%" y1="50%" y2="50%" {}
                line.range x1=(place(low)) x2=(place(high)) y1="50%" y2="50%" {}
                @for (_, score) in scores { circle cx=(place(*score)) cy="50%" r="3.5" {} }
            }
        }
    }
}

/// A line for each member, over the band that they span.
pub fn score_plot(scores: &[(Member, u8)], spread: u8) -> Html {
    html! {
        @if let Some((low, high)) = extremes(scores) {
            div.plot.apart[high - low >= spread] {
                @for (member, score) in scores {
                    span { (capital(&member.title())) }
                    svg aria-hidden="true" {
                        rect x=(place(low)) width={ ((high - low) * 10) "%" } height="100%" {}
                        line.track x1="5%" x2="95%" y1="50%" y2="50%" {}
                        circle cx=(place(*score)) cy="50%" r="5" {}
                    }
                    b { (score) }
                }
            }
        }
    }
}

/// Two parts of one bar, as shares of `most`.
pub fn bar(first: f64, second: f64, most: f64) -> Html {
    let share = |part: f64| format!("{:.1}%", 100.0 * part / most.max(f64::MIN_POSITIVE));
    html! {
        svg.bar aria-hidden="true" {
            rect.first width=(share(first)) height="100%" {}
            rect.second x=(share(first)) width=(share(second)) height="100%" {}
        }
    }
}

pub fn spend_by_day(days: &[DaySpend]) -> Html {
    let most = days.iter().map(|day| day.measured_usd + day.assumed_usd).fold(0.0, f64::max);
    let (height, width) = (|dollars: f64| 100.0 * dollars / most.max(f64::MIN_POSITIVE), 100.0 / days.len() as f64);
    let percent = |value: f64| format!("{value:.2}%");
    html! {
        p.axis { span { (usd(most)) } }
        svg.days role="img" aria-label={ "Spend by day. The most is " (usd(most)) "." } {
            @for (index, day) in days.iter().enumerate().filter(|(_, day)| day.measured_usd + day.assumed_usd > 0.0) {
                @let (x, measured, assumed) = (percent((index as f64 + 0.15) * width), height(day.measured_usd), height(day.assumed_usd));
                g {
                    title { (day.day) ": " (usd(day.measured_usd)) " measured, " (usd(day.assumed_usd)) " assumed" }
                    rect.first x=(x) width=(percent(width * 0.7)) y=(percent(100.0 - measured)) height=(percent(measured)) {}
                    rect.second x=(x) width=(percent(width * 0.7)) y=(percent(100.0 - measured - assumed)) height=(percent(assumed)) {}
                }
            }
        }
        p.axis { @for day in days.first().into_iter().chain(days.last()) { span { (day.day.format("%-d %b")) } } }
    }
}
