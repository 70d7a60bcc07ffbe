//! Carries out each kind of bound statement.

use std::sync::Arc;

use super::running::Running;
use super::state::State;
use super::{ResultKind, Rows, tables};
use crate::error::{Result, error};
use crate::plan::Planner;
use crate::profile::unfinished_plan;
use crate::runtime::Context;
use crate::settings::{SETTINGS, Setting};
use crate::sql::Statement;
use crate::storage::{CatalogEntry, WriteOptions, write_files};

pub fn run(state: &State, statement: Statement, planner: Planner) -> Result<Rows> {
    let context = Arc::clone(&planner.context);
    let mut finished = None;
    match statement {
        Statement::Query(query) => {
            return Ok(Rows::of_query(query.fields(), context, Running::prepare(query.plan, planner)?));
        }
        Statement::Explain { analyze: true, json, statement } => return analyzed(state, *statement, planner, json),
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
    Ok(Rows::of_command(context, finished))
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

fn analyzed(state: &State, statement: Statement, planner: Planner, json: bool) -> Result<Rows> {
    let context = Arc::clone(&planner.context);
    let mut rows = run(state, statement, planner)?;
    rows.drain()?;
    let profile = rows.profile();
    let text = match json {
        true => serde_json::to_string(&profile).map_err(|cause| error!(Internal, "{cause}"))?,
        false => profile.to_string(),
    };
    Ok(Rows::of_texts(ResultKind::Explain, context, ["plan"], &[[text]]).explaining(profile))
}

fn all_settings(context: Arc<Context>) -> Rows {
    let row =
        |it: &Setting| [it.name.to_owned(), it.value(&context.settings), it.doc.to_owned(), it.aliases.join(", ")];
    let rows: Vec<_> = SETTINGS.iter().map(row).collect();
    Rows::of_texts(ResultKind::Query, context, ["name", "value", "description", "other_names"], &rows)
}
