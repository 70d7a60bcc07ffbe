//! Tests of names, spellings and presets, and the maker of docs/settings.md.

use std::fmt::Write;

use super::*;

fn after(name: &str, text: &str) -> Settings {
    let mut settings = Settings::default();
    settings.set(name, text).unwrap();
    settings
}

fn refusal(name: &str, text: &str) -> String {
    let mut settings = Settings::default();
    let message = settings.set(name, text).unwrap_err().to_string();
    assert_eq!(settings, Settings::default());
    message
}

#[test]
fn sizes_follow_the_name_they_are_given_under() {
    for (text, native, spark) in [
        ("256MiB", 256 * MIB, 256 * MIB),
        ("16MB", 16_000_000, 16 * MIB),
        ("64m", 64 * MIB, 64 * MIB),
        ("1.5 kib", 1536, 1536),
        ("100b", 100, 100),
        ("12345", 12345, 12345),
    ] {
        assert_eq!(after("skew_threshold", text).skew_threshold, native);
        assert_eq!(after(adaptive!("skewJoin.skewedPartitionThresholdInBytes"), text).skew_threshold, spark);
    }
    assert_eq!(after("SPARK.sql.autoBroadcastJoinThreshold", "-1").broadcast_threshold, SizeLimit::Off);
}

#[test]
fn bad_values_say_what_is_expected() {
    for text in ["", "lots", "-5MB", "1XB", "nan", "99999999PB", "12", "1é"] {
        assert!(refusal("memory_limit", text).contains("expected a size of at least 1MiB"), "{text}");
    }
    assert!(refusal("threads", "0").contains("from 1 to 1024"));
    assert!(refusal("join_strategy", "hash").contains("shuffled_hash"));
    assert!(refusal("time_zone", "Mars/Olympus").contains("time zone"));
}

#[test]
fn wrong_names_suggest_the_right_one() {
    assert!(refusal("memory_limt", "1GB").ends_with("did you mean \"memory_limit\"?"));
    for (wrong, meant) in MISTAKEN_NAMES {
        assert!(refusal(wrong, "1").contains(&format!("\"{meant}\"?")));
        assert!(Setting::named(meant).is_ok());
    }
}

#[test]
fn shown_values_read_back() {
    for settings in [Settings::default(), after("preset", "spark")] {
        for setting in SETTINGS {
            let mut copy = settings.clone();
            copy.set(setting.name, &setting.value(&settings)).unwrap();
            assert_eq!(copy, settings, "{}", setting.name);
        }
    }
}

#[test]
fn presets_change_only_the_adaptive_settings() {
    let mut settings = after("threads", "7");
    settings.set("skew_factor", "2").unwrap();
    settings.set("preset", "spark").unwrap();
    assert_eq!((settings.threads, settings.skew_factor, settings.shuffle_partitions), (7, 5.0, Some(200)));
    settings.set("skew_threshold", "1").unwrap();
    settings.reset("skew_threshold").unwrap();
    assert_eq!(settings.skew_threshold, 256 * MIB);
    settings.reset("preset").unwrap();
    assert_eq!(settings, after("threads", "7"));
}

fn reference_page() -> String {
    let mut page = "# Settings\n\n\
        Change one with `SET name = value` or `--set name=value`, and undo that with `RESET name`.\n\
        `SHOW ALL` lists the current values. Other engines' names work too, in any letter case.\n\n\
        A size is plain bytes or has a unit: `256MiB` and `256m` count in powers of 1024. `256MB` counts in powers\n\
        of 1000, except under a Spark name, where it has Spark's meaning of 1024.\n\n\
        | Name | Default | With `preset = 'spark'` | Meaning | Other names |\n|---|---|---|---|---|\n"
        .to_owned();
    for setting in SETTINGS {
        let varies = setting.doc.contains("By default");
        let default = if varies { String::new() } else { setting.value(&Settings::default()) };
        let aliases = setting.aliases.iter().map(|alias| format!("`{alias}`")).collect::<Vec<_>>().join(", ");
        let (name, spark, doc) = (setting.name, setting.spark.unwrap_or_default(), setting.doc);
        writeln!(page, "| `{name}` | {default} | {spark} | {doc} | {aliases} |").unwrap();
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference_page(), "run this test with UPDATE_DOCS=1");
}
