//! The progress of `asp delegate --tasks` on stderr: one live line for each task.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::variant_name;
use crate::delegate::fan_out::TaskUpdate;
use crate::delegate::jobs::log;
use crate::delegate::jobs::start::JobRequest;
use crate::delegate::subagent::one_line;

pub(super) struct TaskBoard {
    display: MultiProgress,
    lines: Vec<TaskLine>,
}

struct TaskLine {
    title: String,
    bar: ProgressBar,
}

impl TaskBoard {
    pub fn new(requests: &[JobRequest]) -> Result<Self> {
        let style = ProgressStyle::with_template("{prefix:.bold} {wide_msg}")
            .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
        let mut lines = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            // A bar stays hidden until it is added to the display.
            let bar = ProgressBar::hidden()
                .with_style(style.clone())
                .with_prefix(format!("[{}]", index + 1));
            let title = one_line(&request.task.prompt);
            lines.push(TaskLine { title, bar });
        }
        let display = MultiProgress::new();
        Ok(Self { display, lines })
    }

    pub fn update(&self, index: usize, update: TaskUpdate) {
        let TaskLine { title, bar } = &self.lines[index];
        let show = |text: String| bar.set_message(output::clean(&text));
        match update {
            TaskUpdate::Queued => {
                self.display.add(bar.clone());
                show(format!("queued: {title}"));
            }
            TaskUpdate::Starting => {
                bar.enable_steady_tick(Duration::from_millis(200));
                show(format!("{title:.40}: starting"));
            }
            TaskUpdate::Working(event) => {
                if let Some(activity) = log::describe(event) {
                    show(format!("{title:.40}: {activity}"));
                }
            }
            TaskUpdate::Ended(result) => {
                let state = match result {
                    Ok(job) => variant_name(job.record.state),
                    Err(error) => error.to_string(),
                };
                // A finished task scrolls away above the live lines, to leave them the screen.
                bar.finish_and_clear();
                self.display.remove(bar);
                let line = format!("{} {state}: {title:.60}", bar.prefix());
                self.display.suspend(|| output::note(line));
            }
        }
    }
}
