//! The sampler. A process can have only one, so one test has it, while the others give it more to interrupt.

use evenkeel::{Flamegraph, Sampler};
use pprof::protos::{Message, Profile};

use super::support::{engine, run};
use super::{HOSTILE, browser};

/// Samples arrive with processor time, so some round has one of the scan, however busy the machine is.
fn sample_a_hostile_table() -> Flamegraph {
    let (engine, table) = (engine(&[]), format!("\"{}\u{1}\"", HOSTILE.replace(' ', "_").replace('"', "\"\"")));
    run(&engine, &format!("create table {table} as from range(50000)"));
    let round = |_| {
        let sampler = Sampler::start().unwrap();
        assert!(Sampler::start().unwrap_err().to_string().contains("only one"));
        let (rows, _) = run(&engine, &format!("select count(*) from {table} where md5(range::text) > ''"));
        assert_eq!(rows, [[Some("50000".to_owned())]]);
        // An error is raised while the sampler runs, too.
        assert!(engine.sql("create table wrong as select ('x' || range)::int from range(50000)").is_err());
        sampler.finish().unwrap()
    };
    let is_in_scan = |(stack, _): (&[String], usize)| match stack {
        [stage, operator, frames @ ..] => {
            stage.starts_with("[stage: Scan </pre>")
                && operator.starts_with("[operator: Scan </pre>")
                && frames.iter().any(|frame| frame.contains("expr::"))
        }
        _ => false,
    };
    (0..100).map(round).find(|seen| seen.stacks().any(is_in_scan)).expect("no sample fell in the scan")
}

#[test]
fn samples_are_grouped_by_stage_and_operator_in_both_formats() {
    let flamegraph = sample_a_hostile_table();
    assert!(flamegraph.stacks().all(|(stack, _)| stack[0].starts_with("[stage: ")));
    assert!(flamegraph.stacks().flat_map(|(stack, _)| stack).all(|frame| !frame.contains("runtime::label::")));

    let dom = browser::load("flames.svg", &flamegraph.to_svg(HOSTILE).unwrap());
    assert!(dom.contains("<title>[operator: Scan &lt;/pre&gt;") && dom.contains("&lt;img id="), "{dom}");
    assert!(!dom.contains("<img") && !dom.contains("<script>alert") && !dom.contains("parsererror"), "{dom}");

    let message = Profile::parse_from_bytes(&flamegraph.to_pprof().unwrap()).unwrap();
    assert_eq!(message.sample.iter().map(|sample| sample.value[0]).sum::<i64>(), flamegraph.samples() as i64);
    assert!(message.string_table.iter().any(|name| name.starts_with("[operator: Scan </pre>")));
}
