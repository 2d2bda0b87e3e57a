//! The tasks of a job that depend on the same agents and the same site.

use std::collections::HashMap;
use std::sync::Arc;

use muster_messages::task::Role;

use super::ScheduleContext;
use crate::decide::job::JobRecord;
use crate::decide::obstacles::{Obstacle, find_obstacle};
use crate::decide::task::TaskRecord;
use crate::decide::window::{WindowObstacle, WindowObstacles};

/// What holds for all tasks of a group.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Conditions {
    pub(super) obstacle: Option<Obstacle>,
    pub(super) window_obstacle: Option<WindowObstacle>,
    pub(super) is_retired: bool,
    /// Whether the tasks need an agent of their site, and none is online.
    pub(super) lacks_site_agent: bool,
}

/// A job's tasks in groups.
pub(super) struct Groups {
    groups: Vec<Group>,
    /// The number of each task's group.
    numbers: Vec<usize>,
    /// Whether some group's agent has a wrong clock, which matters more as the deadline nears.
    pub(super) has_wrong_clock: bool,
}

#[derive(Default)]
struct Group {
    members: Vec<usize>,
    conditions: Conditions,
}

impl Groups {
    pub(super) fn new(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Self {
        let placement_varies = job.policy().placement_varies;
        let mut by_key = HashMap::new();
        let mut groups = Vec::new();
        let mut numbers = Vec::with_capacity(tasks.len());

        for (index, task) in tasks.iter().enumerate() {
            let placement = placement_varies.then(|| job.placement(index)).flatten();
            let agents = placement.map(|placement| (placement.runs_at_site, placement.cluster));
            let number = *by_key
                .entry((&task.status.site, agents))
                .or_insert(groups.len());
            if number == groups.len() {
                groups.push(Group::default());
            }
            groups[number].members.push(index);
            numbers.push(number);
        }
        Self {
            groups,
            numbers,
            has_wrong_clock: false,
        }
    }

    pub(super) fn number_of(&self, index: usize) -> usize {
        self.numbers[index]
    }

    pub(super) fn conditions(&self, index: usize) -> &Conditions {
        &self.groups[self.numbers[index]].conditions
    }

    /// Works out each group's conditions again. Returns the tasks for which they have changed.
    pub(super) fn refresh(
        &mut self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
        context: &ScheduleContext<'_>,
    ) -> Vec<usize> {
        let mut window_obstacles = WindowObstacles::new(job, context.sites, context.now);
        let mut affected = Vec::new();
        self.has_wrong_clock = false;

        for group in &mut self.groups {
            let index = group.members[0];
            let site = &tasks[index].status.site;
            let role = job.required_role(index, site);
            self.has_wrong_clock |= (context.agents.impairments)(&role)
                .fastest_wrong_clock
                .is_some();
            let conditions = Conditions {
                obstacle: find_obstacle(job, index, site, context.agents, context.now),
                window_obstacle: window_obstacles.of(site),
                is_retired: context
                    .sites
                    .get(site)
                    .is_some_and(|site| site.is_retired()),
                lacks_site_agent: matches!(role, Role::Site(_))
                    && !(context.agents.is_online)(&role),
            };

            if conditions != group.conditions {
                group.conditions = conditions;
                affected.extend(&group.members);
            }
        }
        affected
    }
}
