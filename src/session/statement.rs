//! Carries out each kind of bound statement.

use std::sync::Arc;

use super::running::Running;
use super::state::State;
use super::{ResultKind, Rows, tables};
use crate::error::{Result, error};
use crate::plan::Planner;
use crate::profile::{Profile, unfinished_plan};
use crate::runtime::Context;
use crate::settings::{SETTINGS, Setting};
use crate::sql::Statement;
use crate::storage::{CatalogEntry, WriteOptions, write_files};

/// Is given the profile of a statement that fails while its plan runs, since there is then no result to ask.
pub type OnFailure<'a> = Option<&'a dyn Fn(Profile)>;

pub fn run(state: &State, statement: Statement, planner: Planner, failed: OnFailure) -> Result<Rows> {
    let (context, mut finished) = (Arc::clone(&planner.context), None);
    let result = carry_out(state, statement, planner, &mut finished, failed);
    if let (Err(_), Some(running), Some(failed)) = (&result, &finished, failed) {
        failed(running.profile(&context, context.seconds()));
    }
    result
}

/// A command keeps its query in `finished` while that runs.
fn carry_out(
    state: &State,
    statement: Statement,
    planner: Planner,
    finished: &mut Option<Running>,
    failed: OnFailure,
) -> Result<Rows> {
    let context = Arc::clone(&planner.context);
    match statement {
        Statement::Query(query) => {
            return Ok(Rows::of_query(query.fields(), context, Running::prepare(query.plan, planner)?));
        }
        Statement::Explain { analyze: true, json, statement } => {
            return analyzed(state, *statement, planner, json, failed);
        }
        Statement::Explain { json, statement, .. } => {
            return Ok(Rows::of_texts(
                ResultKind::Explain,
                context,
                ["plan"],
                &[[planned(*statement, planner, json)?]],
            ));
        }
        Statement::ShowSetting { name } => {
            let setting = Setting::named(&name)?;
            let value = setting.value(&context.settings);
            return Ok(Rows::of_texts(ResultKind::Query, context, [setting.name], &[[value]]));
        }
        Statement::ShowAll => return Ok(all_settings(context)),
        Statement::Set { name, value } => state.configure(|settings| settings.change_by_sql(&name, Some(&value)))?,
        Statement::Reset { name } => state.configure(|settings| settings.change_by_sql(&name, None))?,
        Statement::CreateView { name, sql, aliases } => {
            tables::create(state, &name, || Ok(CatalogEntry::View { sql, aliases }))?;
        }
        Statement::CreateTable { name, query, rules } => tables::create(state, &name, || {
            let fields = query.fields();
            let table = finished.insert(Running::prepare(query.plan, planner)?).load(fields)?;
            Ok(CatalogEntry::Table(Arc::new(table.with_rules(rules))))
        })?,
        Statement::Insert { table, query } => {
            let fields = query.fields();
            let rows = finished.insert(Running::prepare(query.plan, planner)?).load(fields)?;
            tables::append(state, &table, &rows, &context)?;
        }
        Statement::Drop { names } => tables::remove(state, &names),
        Statement::Analyze { table } => tables::analyze(state, table, &planner)?,
        Statement::Copy { query, path, options } => {
            let (fields, options) = (query.fields(), WriteOptions::new(path, options)?);
            let running = finished.insert(Running::prepare(query.plan, planner)?);
            write_files(&fields, &mut || running.next(), &options, &context)?;
        }
    }
    Ok(Rows::of_command(context, finished.take()))
}

fn planned(statement: Statement, planner: Planner, json: bool) -> Result<String> {
    let (Statement::Query(query)
    | Statement::CreateTable { query, .. }
    | Statement::Insert { query, .. }
    | Statement::Copy { query, .. }) = statement
    else {
        return Err(error!(Sql, "EXPLAIN takes a query, CREATE TABLE AS, INSERT or COPY"));
    };
    let plan = Running::prepare(query.plan, planner)?.initial_plan();
    Ok(if json { serde_json::json!({ "initial_plan": plan }).to_string() } else { unfinished_plan(&plan) })
}

fn analyzed(state: &State, statement: Statement, planner: Planner, json: bool, failed: OnFailure) -> Result<Rows> {
    let context = Arc::clone(&planner.context);
    let mut rows = run(state, statement, planner, failed)?;
    drain(&mut rows, failed)?;
    let profile = rows.profile();
    let text = match json {
        true => serde_json::to_string(&profile).map_err(|cause| error!(Internal, "{cause}"))?,
        false => profile.to_string(),
    };
    Ok(Rows::of_texts(ResultKind::Explain, context, ["plan"], &[[text]]).explaining(profile))
}

/// Runs a query whose rows nobody reads.
pub fn drain(rows: &mut Rows, failed: OnFailure) -> Result<()> {
    rows.drain().inspect_err(|_| failed.into_iter().for_each(|failed| failed(rows.profile())))
}

fn all_settings(context: Arc<Context>) -> Rows {
    let row =
        |it: &Setting| [it.name.to_owned(), it.value(&context.settings), it.doc.to_owned(), it.aliases.join(", ")];
    let rows: Vec<_> = SETTINGS.iter().map(row).collect();
    Rows::of_texts(ResultKind::Query, context, ["name", "value", "description", "other_names"], &rows)
}
