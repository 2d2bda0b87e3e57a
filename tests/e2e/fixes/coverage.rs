//! Which test follows the fix of each failure code. A new code fails here until it is listed.

use std::collections::BTreeMap;

use muster_messages::failure::Code;

use crate::support::repository;

/// Tests that follow a fix to success, each with the codes whose fixes it follows.
const FOLLOWED: &[(&str, &[Code])] = &[
    (
        "loopback::backup::a_lost_store_is_restored_and_nothing_that_ran_or_was_canceled_since_starts_again",
        &[Code::STORE_RESTORED],
    ),
    (
        "self_update::bad_binaries::each_bad_binary_leaves_the_site_online_on_its_old_version_and_says_why",
        &[Code::AGENT_REVERTED, Code::AGENT_BINARY],
    ),
    (
        "self_update::bad_binaries::only_the_root_keys_latest_signature_replaces_an_agent",
        &[Code::AGENT_SIGNATURE],
    ),
    (
        "self_update::bad_binaries::a_full_disk_fails_the_upgrade_and_gets_its_space_back",
        &[Code::AGENT_STORAGE],
    ),
    (
        "self_update::renew::a_credential_that_cannot_connect_is_not_used",
        &[Code::AGENT_CREDENTIAL],
    ),
    (
        "self_update::systems::a_released_agent_can_be_upgraded_after_one_manual_step",
        &[Code::AGENT_UNSUPERVISED],
    ),
    (
        "maintenance::reboot::a_blocked_drain_a_refused_shutdown_and_a_failed_check_are_retried_with_one_reboot",
        &[
            Code::REBOOT_FAILED,
            Code::NODE_CHECK_FAILED,
            Code::NODE_UNHEALTHY,
        ],
    ),
    (
        "exec::embedded::limits_stop_a_command_and_nothing_of_it_stays_on_the_host",
        &[Code::EXEC_FAILED, Code::EXEC_TIMED_OUT],
    ),
    (
        "exec::faults::a_command_runs_at_most_once_whatever_is_lost_while_it_runs",
        &[Code::EXEC_UNKNOWN],
    ),
    (
        "exec::service::a_plain_client_runs_a_command_that_nobody_else_can_read",
        &[Code::SITE_DENIED],
    ),
    (
        "access::matrix::each_role_and_scope_allows_exactly_its_requests",
        &[Code::REQUEST_FORBIDDEN],
    ),
    (
        "access::audit::a_full_log_stops_new_changes_but_not_a_cancel_and_its_fix_works",
        &[Code::AUDIT_UNAVAILABLE],
    ),
    (
        "maintenance::windows::a_window_that_is_too_short_is_refused_and_its_fix_works",
        &[Code::SITE_WINDOW],
    ),
    (
        "maintenance::permits::a_node_that_is_left_unavailable_blocks_its_site_until_it_is_ready",
        &[Code::TASK_BLOCKED],
    ),
    (
        "sites::retirement::no_task_waits_for_a_retired_site_and_its_nodes_can_still_leave",
        &[Code::SITE_RETIRED],
    ),
    (
        "clusters::apply::a_conflict_names_its_manager_and_can_be_forced",
        &[Code::APPLY_CONFLICT],
    ),
    (
        "deploy::existing::a_host_joins_through_an_account_with_only_the_printed_permissions",
        &[Code::BROKER_WEAK],
    ),
    (
        "drain::pods::a_finalizer_and_a_long_grace_period_are_named_and_their_fixes_work",
        &[Code::DRAIN_BLOCKED],
    ),
    (
        "drain::removal::a_leave_fails_while_its_node_comes_back_or_has_a_finalizer",
        &[Code::NODE_NOT_DELETED],
    ),
    (
        "faults::store::a_full_store_refuses_new_jobs_keeps_the_old_and_has_room_again_after_pruning",
        &[Code::STORE_FULL],
    ),
    (
        "fixes::cluster::a_cluster_with_broken_bootstrap_data_is_led_to_a_join",
        &[Code::CLUSTER_BOOTSTRAP, Code::RENDER_INPUT],
    ),
    (
        "fixes::cluster::a_machine_with_no_address_gives_its_logs_at_the_one_that_the_user_gives",
        &[Code::LOGS_NONE],
    ),
    (
        "fixes::cluster::the_list_of_clusters_shows_the_name_and_the_health_of_a_member",
        &[Code::CLUSTER_NOT_FOUND, Code::CLUSTER_NOT_READY],
    ),
    (
        "fixes::edge::an_edge_join_is_led_to_each_flag_that_it_needs",
        &[
            Code::CLOUDCORE_ABSENT,
            Code::CLOUDCORE_ADDRESS,
            Code::CLOUDCORE_CERTIFICATE,
            Code::CLOUDCORE_VERSION,
            Code::CLUSTER_METHOD,
            Code::HOST_CGROUP_DRIVER,
            Code::IMAGES_ARCHIVE,
            Code::KEADM_DOWNLOAD,
            Code::NODE_CONTROL_PLANE,
            Code::VERSION_SKEW,
        ],
    ),
    (
        "fixes::host::an_unfit_host_is_led_to_a_join",
        &[
            Code::HOST_CRI,
            Code::HOST_IP_FORWARD,
            Code::HOST_MACHINE_ID,
            Code::HOST_NAME,
            Code::HOST_RUNTIME,
        ],
    ),
    (
        "fixes::jobs::a_full_store_takes_jobs_again_with_a_higher_limit",
        &[Code::STORE_FULL],
    ),
    (
        "fixes::jobs::a_job_that_holds_a_node_is_canceled_and_the_next_one_runs",
        &[Code::NODE_BUSY, Code::TASK_EXPIRED],
    ),
    (
        "fixes::jobs::a_leave_that_was_canceled_or_abandoned_is_retried",
        &[Code::TASK_ABANDONED, Code::TASK_CANCELLED],
    ),
    (
        "fixes::jobs::damaged_records_are_deleted_and_their_task_is_retried",
        &[Code::STORE_DAMAGED],
    ),
    (
        "fixes::jobs::doctor_names_the_agent_to_upgrade_even_if_its_version_number_is_the_same",
        &[Code::TASK_UNSUPPORTED],
    ),
    (
        "fixes::kubelet::a_guest_passes_its_dry_run_once_its_swap_is_off",
        &[Code::HOST_SWAP],
    ),
    (
        "fixes::kubelet::a_host_with_no_resolver_and_no_pause_image_is_led_to_a_running_pod",
        &[
            Code::DRAIN_DATA_LOSS,
            Code::HOST_REBOOT,
            Code::HOST_RESOLV_CONF,
            Code::HOST_SANDBOX_IMAGE,
            Code::JOIN_FAILED,
        ],
    ),
    (
        "fixes::login::a_user_with_no_ssh_setup_is_led_to_a_join",
        &[
            Code::SSH_AUTH,
            Code::SSH_HOST_KEY_MISMATCH,
            Code::SSH_HOST_KEY_UNKNOWN,
            Code::SSH_SUDO,
            Code::SSH_UNREACHABLE,
        ],
    ),
    (
        "fixes::membership::a_clone_gets_its_own_identity_and_then_replaces_its_dead_original",
        &[
            Code::HOST_MACHINE_ID_TAKEN,
            Code::HOST_MISMATCH,
            Code::NODE_ALIVE,
            Code::NODE_NAME_TAKEN,
            Code::SSH_UNREACHABLE,
        ],
    ),
    (
        "fixes::membership::a_host_that_was_reinstalled_with_its_old_key_gets_its_name_back",
        &[Code::NODE_NAME_TAKEN],
    ),
    (
        "fixes::membership::a_host_that_was_reset_or_is_in_another_cluster_joins_after_a_leave",
        &[Code::HOST_OTHER_CLUSTER, Code::NODE_STALE],
    ),
    (
        "fixes::membership::a_node_that_is_stopped_deleted_or_renamed_comes_back",
        &[
            Code::HOST_NODE_GONE,
            Code::HOST_OTHER_NAME,
            Code::HOST_SERVICE_DOWN,
            Code::NODE_NOT_FOUND,
        ],
    ),
    (
        "fixes::membership::a_node_with_no_address_is_reached_at_the_one_that_the_user_gives",
        &[Code::SSH_UNREACHABLE],
    ),
    (
        "fixes::readiness::a_node_that_is_not_ready_is_led_to_a_serving_certificate",
        &[
            Code::NODE_AMBIGUOUS,
            Code::NODE_NOT_READY,
            Code::TASK_EXPIRED,
        ],
    ),
    (
        "fixes::readiness::a_serving_certificate_that_breaks_a_rule_is_approved_by_hand",
        &[Code::CSR_NOT_ISSUED],
    ),
    (
        "fixes::readiness::the_journal_shows_why_no_node_appeared",
        &[Code::NODE_NEVER_REGISTERED],
    ),
    (
        "fixes::render::a_render_is_led_to_each_flag_that_it_needs",
        &[
            Code::RENDER_INPUT,
            Code::RENDER_SECRET,
            Code::RENDER_TOO_LARGE,
        ],
    ),
    (
        "fixes::service::a_join_whose_command_was_killed_is_resumed",
        &[Code::NODE_BUSY],
    ),
    (
        "fixes::service::agents_of_two_clusters_get_names_of_their_own",
        &[Code::CLUSTER_MISMATCH, Code::REQUEST_INVALID],
    ),
    (
        "fixes::service::an_agent_that_refuses_tasks_gets_the_right_key",
        &[Code::TASK_REFUSED],
    ),
    (
        "fixes::service::an_empty_service_is_led_to_a_join",
        &[
            Code::AGENT_OFFLINE,
            Code::CLUSTER_UNREACHABLE,
            Code::REQUEST_CONFLICT,
            Code::REQUEST_NOT_FOUND,
            Code::SERVICE_UNREACHABLE,
            Code::SITE_ADDRESS_REFUSED,
            Code::SITE_CREDENTIAL,
            Code::TASK_EXPIRED,
        ],
    ),
    (
        "installation::consent::a_used_host_keeps_its_files_and_loses_nothing_else_without_consent",
        &[Code::HOST_DATA_LOSS],
    ),
    (
        "installation::dry_run::a_dry_run_names_each_mirror_that_would_fail",
        &[Code::HOST_PACKAGES],
    ),
    (
        "installation::recovery::an_expired_key_is_named_leaves_apt_working_and_is_renewed_from_a_later_minor",
        &[Code::INSTALL_FAILED],
    ),
    (
        "installation::systems::a_containerd_that_is_too_old_gives_way_to_dockers_package",
        &[Code::HOST_RUNTIME_VERSION],
    ),
    (
        "installation::systems::dnf5_installs_the_running_kernels_modules_and_firewalld_gets_the_ports",
        &[Code::HOST_KERNEL],
    ),
    (
        "relay::upgrade::each_error_on_a_released_deployment_names_the_next_step_of_its_upgrade",
        &[Code::SESSION_UNAVAILABLE],
    ),
    (
        "relay::endings::a_revocation_and_a_cut_link_end_sessions_while_blocked_readers_outlast_the_coordinator",
        &[Code::SESSION_LOST],
    ),
    (
        "render::prepare::an_edge_host_gets_a_bridge_and_its_memory_cgroup_but_reboots_only_when_allowed",
        &[Code::HOST_CGROUPS],
    ),
    (
        "render::prepare::one_command_takes_a_bare_host_to_ready",
        &[Code::HOST_RUNTIME, Code::HOST_TOOL_MISSING],
    ),
    (
        "settings::api_server::the_given_address_serves_the_join_and_the_kubelet_after_a_reboot",
        &[Code::HOST_CLOUD_UNREACHABLE],
    ),
    (
        "settings::labels::a_join_sets_them_on_a_new_host_and_on_one_that_has_joined",
        &[Code::NODE_LABELS],
    ),
    (
        "untidy::checks::a_shell_that_cannot_run_programs_is_the_only_cause",
        &[Code::HOST_SHELL],
    ),
    (
        "untidy::checks::what_would_fail_the_join_fails_the_dry_run",
        &[Code::HOST_LEFTOVERS, Code::HOST_PROXY],
    ),
    (
        "untidy::checks::what_would_leave_a_useless_node_is_a_warning",
        &[Code::HOST_CNI],
    ),
    (
        "untidy::usable::a_kubelet_that_the_api_server_cannot_reach_is_a_warning",
        &[Code::HOST_NODE_IP],
    ),
    (
        "sync::embedded::a_repeated_join_names_what_differs_and_a_sync_changes_labels_address_and_name",
        &[Code::NODE_DIFFERS],
    ),
    (
        "maintenance::binaries::a_site_fetches_each_binary_once_and_its_hosts_join_with_them",
        &[Code::KUBERNETES_CHECKSUM, Code::KUBERNETES_DOWNLOAD],
    ),
    (
        "maintenance::software::packages_are_verified_and_then_installed_and_restored_with_no_network",
        &[Code::KUBERNETES_KEY_EXPIRED],
    ),
    (
        "sync::job::a_job_removes_only_what_muster_set_on_the_node_that_it_was_meant_for",
        &[Code::NODE_NOT_OWNED, Code::NODE_UNMANAGED],
    ),
    (
        "maintenance::checks::each_refusal_changes_nothing_and_the_nodes_own_settings_are_kept",
        &[
            Code::UPGRADE_KUBELET_FLAG,
            Code::UPGRADE_ROLLBACK_FAILED,
            Code::UPGRADE_SKEW,
            Code::UPGRADE_UNSUPPORTED_HOST,
        ],
    ),
    (
        "maintenance::rollback::a_crashing_kubelet_is_rolled_back_and_stops_the_rollout_at_the_canary",
        &[Code::UPGRADE_IN_PROGRESS, Code::UPGRADE_ROLLED_BACK],
    ),
    (
        "maintenance::patch::a_broken_source_a_lock_a_failing_package_and_a_power_cut_are_named_or_overcome",
        &[Code::PATCH_FAILED],
    ),
    (
        "maintenance::patch::dnf_installs_updates_and_keeps_the_kubelet_and_a_changed_file",
        &[Code::PATCH_UNSUPPORTED],
    ),
];

/// The codes whose fixes name a command that can't work in the lab, each with the reason.
const NOT_IN_THE_LAB: &[(Code, &str)] = &[
    (
        Code::CLOUDCORE_TOKEN,
        "cloudcore is not a pod there, so `kubectl rollout restart` does not restart it",
    ),
    (
        Code::SERVICE_CLOCK,
        "agents have the machine's clock, and no time server",
    ),
    (
        Code::HOST_CLOCK,
        "hosts have the machine's clock, and no time server",
    ),
];

/// The codes whose fixes name no command and no flag.
const NOTHING_TO_RUN: &[Code] = &[
    Code::AGENT_PANIC,
    Code::AGENT_VERSION,
    Code::APPLY_FAILED,
    Code::ASSISTED_FAILED,
    Code::ASSISTED_UNAUTHORIZED,
    Code::BROKER_VERSION,
    Code::CLIENT_OUTDATED,
    Code::CLOUDCORE_NODE_LIMIT,
    Code::CLUSTER_CONFIG,
    Code::CLUSTER_FORBIDDEN,
    Code::CLUSTER_REJECTED,
    Code::HOST_COMMAND,
    Code::HOST_CPU,
    Code::HOST_DISK,
    Code::HOST_KUBELET_RUNNING,
    Code::HOST_MOVED,
    Code::HOST_USERLAND,
    Code::IMAGES_IMPORT,
    Code::KEADM_CHECKSUM,
    Code::KEADM_UPLOAD,
    Code::NODE_PREEXISTING,
    Code::NODE_REPLACED,
    Code::RENDER_TEMPLATE,
    Code::RESET_FAILED,
    Code::SERVICE_BUSY,
    Code::SESSION_CANCELED,
    Code::SESSION_GRANT,
    Code::SESSION_LIMIT,
    Code::SSH_LOST,
    Code::STORE_UNAVAILABLE,
    Code::TRANSFER_LOST,
    Code::UPGRADE_FAILED,
    Code::UPGRADE_KUBELET_SETTINGS,
];

/// Returns whether the source has a test with this path, such as `leave::a_host_leaves`.
fn test_exists(path: &str) -> bool {
    let (module, name) = path.rsplit_once("::").unwrap();
    let module = repository()
        .join("tests/e2e")
        .join(module.replace("::", "/"));

    [module.with_extension("rs"), module.join("mod.rs")]
        .iter()
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .any(|source| source.contains(&format!("]\nfn {name}()")))
}

#[test]
fn each_code_has_a_test_that_follows_its_fix_or_a_reason_for_none() {
    let is_followed = |code| FOLLOWED.iter().any(|(_, codes)| codes.contains(code));
    let is_excused = |code| NOT_IN_THE_LAB.iter().any(|(excused, _)| excused == code);

    let mut wrongly_listed = BTreeMap::new();
    for (code, _) in Code::ALL {
        let lists = [
            is_followed(code),
            is_excused(code),
            NOTHING_TO_RUN.contains(code),
        ];
        let count = lists.into_iter().filter(|is_listed| *is_listed).count();
        if count != 1 {
            wrongly_listed.insert(code.to_string(), count);
        }
    }
    assert!(
        wrongly_listed.is_empty(),
        "each code must be in exactly one list: {wrongly_listed:?}"
    );

    for (test, _) in FOLLOWED {
        assert!(test_exists(test), "there is no test {test}");
    }
}
