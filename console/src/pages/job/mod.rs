//! One job: its progress, its failures, its targets, and the buttons that control it.

mod controls;
mod failures;
mod progress;

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::value::JobId;
use serde_json::{Value, json};

pub(crate) use self::controls::{confirmation, require_service};
pub(super) use self::failures::failure_values;
use super::page::{Page, Problem, ROWS_PER_PAGE, required};
use super::rows::{job_row, job_title};
use crate::data::{LiveJob, Reader};
use crate::view::{Badge, Bar, Params, command, duration, excerpt, number};

const MAX_MESSAGE_CHARS: usize = 240;

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let id: JobId = params.part("job").parse().map_err(Problem::not_found)?;
    let job = required(reader.job(&id).await)?;
    let info = &job.info;
    let tasks = Vec::from_iter(job.tasks.iter().map(|task| &**task));
    let now = Timestamp::now();

    let values = json!({
        "job": job_row(info),
        "buttons": controls::buttons(&reader.data.client, &job),
        "hidden_targets": info.targets.saturating_sub(tasks.len()),
        "elapsed": duration(info.ended.unwrap_or(now).duration_since(info.created)),
        "time_left": progress::time_left(info, &tasks, now).map(duration),
        "causes": failures::by_cause(&tasks),
        "waves": progress::by_wave(&tasks),
        "steps": progress::by_step(&tasks),
        "sites": progress::by_site(&tasks),
        "table": table(&job, &tasks, params),
        "commands": commands(&job),
    });

    let bar = Bar::from(&info.counts);
    let summary = format!(
        "{}. {} of {} targets have ended, and {} have failed.",
        Badge::from(info.state).label,
        number(bar.ended),
        number(bar.total),
        number(bar.failed)
    );
    Ok(Page::new("jobs", "job.html", job_title(info), values).with_summary(summary))
}

/// Returns the requested page of the tasks. Those that need attention come first.
fn table(job: &LiveJob, tasks: &[&TaskStatus], params: &Params) -> Value {
    let has_state = params.equals("state");
    let has_site = params.equals("site");
    let has_code = params.equals("code");
    let matches = params.search();
    let is_selected = |task: &&TaskStatus| {
        let code = task
            .failure
            .as_ref()
            .map(|failure| failure.code.to_string());
        has_state(Badge::from(task.state).label)
            && has_site(&task.site)
            && has_code(&code.unwrap_or_default())
            && matches(&[&task.target, &task.site, &task.message])
    };
    let mut selected = Vec::from_iter(tasks.iter().copied().filter(is_selected));
    selected.sort_by_cached_key(|task| Badge::from(task.state).tone);
    let (on_page, pager) = params.page(&selected, ROWS_PER_PAGE);

    let row = |task: &&TaskStatus| {
        // Only then is the node sure to have a page.
        let node = task
            .node
            .as_ref()
            .filter(|_| task.changed && job.info.managed.is_none());
        let took = task.started.map(|started| {
            task.ended
                .unwrap_or_else(Timestamp::now)
                .duration_since(started)
        });
        json!({
            "target": task.target,
            "link": node.map(|node| format!("/nodes/{}/{node}", job.info.cluster)),
            "site": task.site,
            "badge": Badge::from(task.state),
            "step": task.step,
            "attempt": task.attempt,
            "message": excerpt(&task.message, MAX_MESSAGE_CHARS),
            "took": took.map(duration),
        })
    };
    json!({"rows": Vec::from_iter(on_page.iter().map(row)), "pager": pager})
}

fn commands(job: &LiveJob) -> Vec<(&'static str, String)> {
    let on_job = |verb| command(&[verb, &job.info.job]);
    let mut commands = match job.info.ended {
        None => vec![("Follow it in a terminal", on_job("watch"))],
        Some(_) => vec![(
            "Print its settings",
            command(&["jobs", &job.info.job, "--settings"]),
        )],
    };
    if Bar::from(&job.info.counts).failed > 0 {
        commands.push(("Explain every failure", on_job("explain")));
    }
    commands.extend(controls::embedded_commands(&job.info));
    commands
}
