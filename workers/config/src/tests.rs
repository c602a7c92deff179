use super::*;

fn read(file: &str, variables: &[(&str, &str)]) -> Result<Config> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("roost.toml"), file)?;
    let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    Config::read(Some(&folder.path().join("roost.toml")), &variable)
}

#[test]
fn a_file_from_windows_reads_as_a_clean_one() {
    let config =
        read("\u{feff}[projects.\"größe\"]\r\nrepository = 'Läden'\r\n\r\n[spend]\r\njob = 1\r\n", &[]).unwrap();
    assert!(config.projects["größe"].repository.as_ref().unwrap().ends_with("Läden"));
    assert_eq!((config.caps().job, config.caps().day), (Money(1_000_000), Money(50_000_000)));
}

#[test]
fn a_mistake_is_named_with_its_remedy() {
    let two = "[models.a]\nname = 'claude-opus-5'\n[models.b]\nname = 'gpt-5'\n";
    for (file, says) in [
        ("[spendd]", "line 1: unknown key `spendd`; did you mean `spend`?"),
        ("[fixer]\nladder = ['oneshot']", "did you mean `one-shot`?"),
        ("[spend]\nday = -1", "0 or more"),
        ("[spend]\nday = nan", "0 or more"),
        ("[schedules]\nfixer = '0 2 * * *'", "and then a time zone"),
        ("[schedules]\nfixer = '0 2 30 2 * UTC'", "never comes"),
        ("[models.a]\nname = 'llama3'", "say where llama3 is served"),
        ("[models.main]\nname = 'gpt-5'\n[routes]\nfixer = ['mian']", "did you mean `main`?"),
        (two, "would be sent to another"),
        (&format!("{two}key_variable = 'OTHER'"), "give their order in routes.default"),
    ] {
        let error = format!("{:#}", read(file, &[]).unwrap_err());
        assert!(error.contains(says) && !error.contains('\n'), "{file}: {error}");
    }
}

#[test]
fn one_variable_sets_a_priced_model_for_everything() {
    let config = read("[models.old]\nname = 'gpt-5'", &[("ROOST_MODEL", "claude-haiku-4-5-20251001")]).unwrap();
    let [model] = &config.route("default", &["fixer"])[..] else { panic!() };
    assert_eq!((model.price.input, model.price.cache_write, model.price.output), (1.0, 1.25, 5.0));
    assert_eq!(config.models[&model.provider].base_url(), "https://api.anthropic.com/v1");
}

#[test]
fn a_nightly_slot_keeps_its_local_hour_across_a_clock_change() {
    let schedule = Schedule::try_from("0 4 * * * Europe/Berlin".to_owned()).unwrap();
    let time = |text: &str| text.parse::<roost_events::Time>().unwrap();
    let between = time("2027-03-27T12:00:00.5Z");
    assert_eq!(schedule.last_slot(between), Some(time("2027-03-27T03:00:00Z")));
    assert_eq!(schedule.next_slot(between), Some(time("2027-03-28T02:00:00Z")));
}

#[test]
fn a_slot_in_an_hour_that_is_skipped_or_repeated_comes_once_that_day() {
    let schedule = Schedule::try_from("30 2 * * * Europe/Berlin".to_owned()).unwrap();
    for start in ["2027-03-27T12:00:00Z", "2027-10-30T12:00:00Z"] {
        let times = (0..24 * 12)
            .map(|step| start.parse::<roost_events::Time>().unwrap() + chrono::TimeDelta::minutes(5 * step));
        let mut slots: Vec<_> = times.map(|time| schedule.last_slot(time).unwrap()).collect();
        slots.dedup();
        assert_eq!(slots.len(), 2, "{slots:?}");
    }
}
