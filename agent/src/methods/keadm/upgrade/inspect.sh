# shellcheck shell=sh disable=SC2154
# Reports how edgecore is installed. It follows config.sh, and changes nothing.
say program "$(systemctl show edgecore --property=ExecStart | sed -n 's/^ExecStart={ path=\([^ ]*\) .*/\1/p')"
say database "$(edge_setting database dataSource)"
say root_directory "$(edge_setting edged rootDirectory)"
say runtime_type "$(edge_setting edged containerRuntime)"
say endpoint "$(edge_setting edged containerRuntimeEndpoint)"
say old_endpoint "$(edge_setting edged remoteRuntimeEndpoint)"

[ ! -e /etc/kubeedge/idempotency_record ] || say locked yes
! pidof keadm >/dev/null || say keadm_runs yes
