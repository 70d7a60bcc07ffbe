//! `allowed_folders` and `lock_settings`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use evenkeel::{Engine, ErrorKind};
use tempfile::TempDir;

use crate::{contents, engine, run};

/// An engine that may use `in`, beside which lie `in2` and `out`.
struct Site {
    root: TempDir,
    engine: Engine,
}

impl Site {
    fn new() -> Self {
        let site = Self { root: tempfile::tempdir().unwrap(), engine: engine(&[]) };
        for file in ["in/a.csv", "in/sub/b.csv", "in/parts/p=1/c.csv", "in2/secret.csv", "out/secret.csv"] {
            site.write(file);
        }
        site.link("in/sub/near.csv", "../a.csv");
        site.run("set allowed_folders = ['@/in']").unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, file: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), "n\n1\n").unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        symlink(self.spell(target), self.path(name)).unwrap();
    }

    fn spell(&self, text: &str) -> String {
        text.replace('@', self.root.path().to_str().unwrap())
    }

    fn run(&self, sql: &str) -> evenkeel::Result<Vec<String>> {
        run(&self.engine, &self.spell(sql))
    }

    #[track_caller]
    fn refusal(&self, sql: &str) -> String {
        let error = self.run(sql).expect_err(sql);
        assert_eq!(error.kind(), ErrorKind::Denied, "{sql}: {error}");
        error.to_string()
    }
}

#[test]
fn all_works_inside() {
    let site = Site::new();
    for (path, rows) in [("a.csv", 1), ("sub/../a.csv", 1), ("../in/a.csv", 1), ("sub", 2), ("*/*.csv", 2), ("**", 4)] {
        assert_eq!(site.run(&format!("select n from '@/in/{path}'")).unwrap().len(), rows, "{path}");
    }
    site.run("copy (select 2 n) to '@/in/new.parquet'").unwrap();
    site.run("copy (select 2 n, '../../../out' p) to '@/in/parts' (format csv, partition_by (p), append)").unwrap();
    assert_eq!(site.run("from '@/in/parts'").unwrap(), ["1|1", "2|../../../out"]);
    assert!(site.run("from '@/in/nev.parquet'").unwrap_err().to_string().contains("did you mean \"new.parquet\""));
}

#[test]
fn a_folder_may_be_named_through_a_link() {
    let site = Site::new();
    site.link("it's/alias", "@/in");
    site.engine.set("allowed_folders", &site.spell("['@/it''s/alias/sub', '@/in2']")).unwrap();
    for path in ["it''s/alias/sub/b.csv", "in/sub/b.csv", "in2/*"] {
        assert_eq!(site.run(&format!("from '@/{path}'")).unwrap(), ["1"]);
    }
    site.refusal("from '@/it''s/alias/a.csv'");
    assert_eq!(site.run("show allowed_folders").unwrap(), [site.spell("['@/it''s/alias/sub', '@/in2']")]);
}

#[test]
fn nothing_outside_is_read_written_or_told_of() {
    let site = Site::new();
    site.link("in/file.csv", "../out/secret.csv");
    site.link("in/door", "@/out");
    site.link("in/deep/er/door", "../../door");
    site.link("in/parts/p=2", "@/out");
    site.link("in/round.csv", "../out/../in/a.csv");
    let paths = [
        "@",
        "@/out",
        "@/out/secret.csv",
        "@/out/secrt.csv",
        "@/in2/secret.csv",
        "@/in/../out/secret.csv",
        "@/in/absent/../../out/secret.csv",
        "@/out/../in/a.csv",
        "@/*/a.csv",
        "@/in/*/../../out/s*",
        "@/in/file.csv",
        "@/in/round.csv",
        "@/in/f*.csv",
        "@/in/door/secret.csv",
        "@/in/door/../in2/secret.csv",
        "@/in/do*/s*.csv",
        "@/in/do*/absent.csv",
        "@/in/deep",
        "@/in/deep/**/*.csv",
        "@/in/parts",
        "/dev/stdin",
        "Cargo.toml",
    ];
    let reads = ["from '#'", "from read_csv(['@/in/a.csv', '#'])", "describe from read_parquet('#')"];
    let mut statements: Vec<_> = paths.iter().flat_map(|path| reads.map(|sql| sql.replace('#', path))).collect();
    for path in ["@/out/secret.csv", "@/new.csv", "@/in/file.csv", "@/in/door/new.csv", "@/in/../x.csv", "/dev/null"] {
        statements.push(format!("copy (select 2 n) to '{path}' (format csv)"));
    }
    for path in ["@/in/parts", "@/in/door", "@/out"] {
        statements.push(format!("copy (select 2 n, 2 p) to '{path}' (format csv, partition_by (p), append)"));
    }
    statements.extend(["@/out", "@/out/secret.csv", "@/in/door"].map(|path| format!("set temp_dir = '{path}'")));
    statements.extend(["@/out", "['@/in', '@/in/door']", "any"].map(|to| format!("set allowed_folders = {to}")));
    statements.extend(["reset allowed_directories", "reset temp_dir", "from registered"].map(str::to_owned));
    site.engine.register_path("registered", site.path("out")).unwrap();

    let refusals = || statements.iter().map(|sql| site.refusal(sql)).collect::<Vec<_>>();
    let (before, told) = (contents(site.root.path()), refusals());
    assert_eq!(contents(site.root.path()), before);
    fs::remove_dir_all(site.path("out")).unwrap();
    fs::remove_dir_all(site.path("in2")).unwrap();
    assert_eq!(refusals(), told);
}

#[test]
fn a_hidden_link_is_passed_over_wherever_it_leads() {
    let site = Site::new();
    site.link("in/sub/.there", "@/out");
    site.link("in/sub/.nowhere", "@/absent");
    assert_eq!(site.run("from '@/in/sub'").unwrap(), ["1", "1"]);
}

#[test]
fn a_glob_passes_broken_and_circular_links_that_it_does_not_match() {
    let site = Site::new();
    site.link("in/sub/broken", "absent");
    site.link("in/sub/up", ".");
    assert_eq!(site.run("from '@/in/sub/**/*.csv'").unwrap(), ["1", "1"]);
    assert!(site.run("from '@/in/sub'").unwrap_err().to_string().contains("broken"));
    site.link("in/parts/linked", "../sub");
    site.link("in/sub/back", "../parts");
    assert_eq!(site.run("select n from '@/in/parts/**/*.csv'").unwrap(), ["1", "1", "1"]);
}

#[test]
fn what_was_named_earlier_is_confined_too() {
    let site = Site::new();
    let session = site.engine.session();
    site.run("create view v as from '@/in/a.csv'").unwrap();
    let prepared = session.prepare("from v").unwrap();
    assert_eq!(prepared.query().run().unwrap().count(), 1);
    site.run("set allowed_folders = '@/in/parts'").unwrap();
    assert_eq!(prepared.query().run().unwrap_err().kind(), ErrorKind::Denied);
    site.run("set allowed_folders = []").unwrap();
    site.refusal("from '@/in/parts'");
}

#[test]
fn the_lock_holds_in_every_session_but_not_against_the_host() {
    let engine = engine(&[]);
    let earlier = engine.session();
    engine.session().sql("set lock_configuration = true").unwrap();
    for session in [&*engine, &earlier, &engine.session()] {
        for sql in [
            "set lock_settings = false",
            "reset lock_settings",
            "set lock_settings to default",
            "set allowed_folders = []",
            "set max_memory = 1GiB",
            "set preset = spark",
            "explain analyze set threads = 1",
        ] {
            assert!(session.sql(sql).is_err(), "{sql}");
        }
        assert_eq!(session.sql("set threads = 1").unwrap_err().kind(), ErrorKind::Denied);
    }
    assert_eq!(run(&engine, "show threads").unwrap(), ["2"]);
    engine.set("lock_settings", "false").unwrap();
    earlier.sql("set threads = 1").unwrap();
}

#[test]
fn a_query_spills_to_the_folder_that_the_host_chose() {
    let engine = engine(&[("allowed_folders", "[]"), ("force_spill", "true"), ("lock_settings", "true")]);
    assert_eq!(run(&engine, "from range(3) order by 1 desc").unwrap(), ["0", "1", "2"]);
}
