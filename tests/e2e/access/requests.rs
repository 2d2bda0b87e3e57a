//! The table of requests: what each one needs, and how to send it without harm.
//!
//! Whatever names a place is about the node `oslo-1`, in the site `oslo` and the cluster `prod`.

use muster_messages::access::UserRole::{self, Admin, Operator, Viewer};
use muster_messages::api::RequestKind as Kind;
use muster_messages::job::JobKind;

use self::Reach::{Anywhere, Cluster, Everywhere, Node, Site, WholeCluster, WholeSite};

/// What a request is about, which a user's scope must include.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Nothing in particular. The reply has only what is in the scope.
    Anywhere,
    /// The cluster. The reply has only the sites that are in the scope.
    Cluster,
    /// The site, in any cluster.
    Site,
    /// The site, in the cluster.
    Node,
    /// The site's own settings, which all clusters share.
    WholeSite,
    /// All sites in the cluster.
    WholeCluster,
    /// All sites in all clusters.
    Everywhere,
}

/// One request. Words that start with `$` are filled in when it is sent.
pub(crate) struct Case {
    pub(crate) request: Kind,
    pub(crate) role: UserRole,
    pub(super) reach: Reach,
    pub(super) body: String,
    pub(super) header: Option<(&'static str, &'static str)>,
    /// The arguments of a command that sends the request, if one can do so without harm.
    pub(super) command: Option<&'static str>,
    /// The code of the error that an allowed user gets, if there is one.
    pub(super) error: Option<&'static str>,
    /// Whether the reply names each site that the user may see.
    pub(super) lists_sites: bool,
}

fn case(request: Kind, role: UserRole, reach: Reach, body: &str) -> Case {
    Case {
        request,
        role,
        reach,
        body: body.to_owned(),
        header: None,
        command: None,
        error: None,
        lists_sites: false,
    }
}

fn list(request: Kind, reach: Reach, body: &str) -> Case {
    Case {
        lists_sites: true,
        ..case(request, Viewer, reach, body)
    }
}

fn job(kind: JobKind, role: UserRole, reach: Reach, fields: &str) -> Case {
    let body = format!("{{apiVersion: muster/v1, kind: {kind}, cluster: prod, {fields}}}");
    case(Kind::Submit, role, reach, &body)
}

impl Case {
    fn command(self, arguments: &'static str) -> Self {
        let command = Some(arguments);
        Self { command, ..self }
    }

    fn header(self, name: &'static str, value: &'static str) -> Self {
        let header = Some((name, value));
        Self { header, ..self }
    }

    fn fails_with(self, code: &'static str) -> Self {
        let error = Some(code);
        Self { error, ..self }
    }
}

pub(crate) fn all() -> Vec<Case> {
    [reads(), changes(), jobs()].into_iter().flatten().collect()
}

fn reads() -> Vec<Case> {
    const IN_PROD: &str = "cluster: prod";
    const NODE: &str = "{cluster: prod, name: oslo-1}";

    vec![
        list(Kind::Agents, Anywhere, "").command("agents"),
        list(Kind::Sites, Anywhere, "").command("sites"),
        list(Kind::Hosts, Anywhere, "").command("hosts -A"),
        list(Kind::Pinned, Anywhere, "").command("pins"),
        list(Kind::Audit, Anywhere, "user: builder").command("audit --user builder"),
        list(Kind::Doctor, Cluster, IN_PROD).command("doctor"),
        list(Kind::Health, Cluster, IN_PROD),
        list(Kind::Nodes, Cluster, IN_PROD).command("nodes"),
        list(Kind::Fleet, Cluster, IN_PROD),
        list(Kind::Status, Cluster, "job: $JOIN").command("explain $JOIN"),
        list(Kind::Watch, Cluster, "job: $JOIN").command("watch $JOIN"),
        case(Kind::Sealkey, Viewer, Anywhere, ""),
        case(Kind::Output, Admin, Node, "job: $EXEC"),
        case(Kind::Keys, Viewer, Anywhere, ""),
        case(Kind::Jobs, Viewer, Anywhere, "").command("jobs"),
        case(Kind::Clusters, Viewer, Cluster, IN_PROD).command("clusters"),
        case(Kind::Csrs, Viewer, Cluster, IN_PROD).command("csrs"),
        case(Kind::Status, Viewer, Node, "job: $LOGS").command("jobs $LOGS"),
        case(Kind::Settings, Viewer, Node, "job: $LOGS").command("jobs $LOGS --settings"),
        case(Kind::Settings, Viewer, WholeCluster, "job: $JOIN"),
        case(Kind::Download, Viewer, Node, "{transfer: $OUTPUT, part: 0}"),
        case(Kind::Replacement, Viewer, Node, NODE),
        case(
            Kind::Pins,
            Viewer,
            Site,
            "hosts: [{site: oslo, address: a}]",
        ),
        case(Kind::Refused, Viewer, Everywhere, "").command("refused"),
        case(
            Kind::Doctor,
            Admin,
            Cluster,
            "{cluster: prod, kubeadm: {apiServer: '10.77.0.1:1'}}",
        ),
    ]
}

fn changes() -> Vec<Case> {
    const ENDED: &str = "request.conflict";
    const NODE: &str = "{cluster: prod, name: oslo-1}";
    let replacing = |settings: &str| {
        let host = format!("site: oslo, address: 192.168.1.22, hostKey: '$KEY', {settings}");
        format!("{{cluster: prod, name: oslo-1, replacement: {{host: {{{host}}}}}}}")
    };
    let steer = |request| case(request, Operator, Node, "job: $LOGS");
    let logs = "{apiVersion: muster/v1, kind: Logs, cluster: prod, hosts: [{name: oslo-1}]}";
    let key = "A".repeat(43) + "=";
    let session = |mode: &str, target: &str| format!("{{mode: {mode}, key: '{key}', {target}}}");
    let unjoined = "host: {site: oslo, address: 192.168.1.2}";
    let no_pin = format!("{{site: oslo, id: '{}'}}", "a".repeat(32));

    vec![
        steer(Kind::Pause).command("pause $LOGS").fails_with(ENDED),
        steer(Kind::Resume)
            .command("resume $LOGS")
            .fails_with(ENDED),
        steer(Kind::Retry).command("retry $LOGS").fails_with(ENDED),
        case(Kind::Retry, Admin, Node, "job: $EXEC").fails_with(ENDED),
        steer(Kind::Cancel).command("cancel $LOGS"),
        case(Kind::Cancel, Operator, WholeCluster, "job: $JOIN"),
        case(Kind::Userdata, Operator, Node, "job: $LOGS"),
        case(Kind::Sources, Operator, Node, logs),
        case(Kind::Upload, Operator, Anywhere, "bytes")
            .header("Muster-Part", "{transfer: t1, part: 0}"),
        case(Kind::Upload, Admin, WholeCluster, MANIFEST).header("Muster-Cluster", "prod"),
        case(Kind::Replacing, Operator, Node, &replacing("user: root")),
        case(Kind::Replacing, Admin, Node, &replacing(ROOT_KUBELET_FLAG)),
        case(Kind::Replaced, Operator, Node, NODE),
        case(Kind::Pin, Operator, Node, "{name: oslo-1, hostKey: '$KEY'}")
            .command("hosts pin oslo-1 $KEY"),
        case(Kind::Unpin, Operator, WholeSite, &no_pin).fails_with("request.not_found"),
        case(
            Kind::Site,
            Operator,
            WholeSite,
            "{sites: [oslo], timeZone: UTC}",
        )
        .command("sites set oslo --time-zone UTC"),
        case(
            Kind::Session,
            Admin,
            Node,
            &session("ssh", "node: {name: oslo-1}"),
        )
        .command("ssh oslo-1 -- true"),
        case(Kind::Session, Admin, WholeSite, &session("proxy", unjoined)),
        case(Kind::Register, Admin, Everywhere, "sites: []").command("sites import sites.json"),
    ]
}

pub(super) const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: scoped}}";
const ROOT_KUBELET_FLAG: &str = "kubeletArgs: {manifest-url: 'http://a'}";

/// Jobs that would log in to a host are due only in a week.
fn jobs() -> Vec<Case> {
    const HOST: &str = "$LATER, hosts: [{site: oslo, name: oslo-1, address: 192.168.1.21}]";
    const NODE: &str = "$LATER, nodes: [{name: oslo-1}]";
    const MACHINE: &str = "profile: kubeadm, machines: [{name: oslo-2, site: oslo}]";
    let apply = format!("dryRun: true, manifests: '{MANIFEST}'");
    let upgrade = format!("{NODE}, to: v1.34.3");
    let mirror = format!("{HOST}, install: true, preparation: {{packageMirror: 'http://a'}}");

    vec![
        job(JobKind::Join, Operator, Node, HOST)
            .command("join oslo-1=192.168.1.21 --site oslo $DETACHED"),
        job(JobKind::Join, Admin, Node, &mirror).command(
            "join oslo-1=192.168.1.21 --site oslo --install --package-mirror http://a $DETACHED",
        ),
        job(JobKind::HostKeys, Operator, Node, HOST),
        job(JobKind::Logs, Operator, Node, HOST),
        job(JobKind::Leave, Operator, Node, NODE).command("leave oslo-1 --yes $DETACHED"),
        job(
            JobKind::Exec,
            Admin,
            Node,
            &format!("{NODE}, command: [id]"),
        )
        .command("exec oslo-1 --identity $IDENTITY $DETACHED -- id"),
        job(JobKind::Reboot, Operator, Node, NODE).command("reboot oslo-1 --yes $DETACHED"),
        job(JobKind::Reboot, Admin, Node, &format!("{NODE}, check: id"))
            .command("reboot oslo-1 --site oslo --check id --yes $DETACHED"),
        job(JobKind::Patch, Operator, Node, NODE),
        job(JobKind::Upgrade, Operator, Node, &upgrade),
        job(
            JobKind::Upgrade,
            Admin,
            Node,
            &format!("{upgrade}, kubernetesFrom: 'http://a'"),
        ),
        job(
            JobKind::AgentRenew,
            Admin,
            Node,
            "renewals: t1, agents: [{site: oslo}]",
        ),
        job(
            JobKind::AgentUpgrade,
            Admin,
            Node,
            "binaries: [{transfer: t1, parts: 1, signature: s}], agents: [{site: oslo}]",
        ),
        job(JobKind::Sync, Operator, Node, NODE),
        job(
            JobKind::Monitor,
            Operator,
            Node,
            "site: oslo, machines: [{name: oslo-1}]",
        )
        .command("monitor oslo-1= --site oslo --detach"),
        job(JobKind::Render, Operator, Node, MACHINE)
            .command("render --name oslo-2 --site oslo --out rendered"),
        job(
            JobKind::Render,
            Admin,
            Node,
            &format!("{MACHINE}, commands: [id]"),
        ),
        job(JobKind::Nodes, Operator, WholeCluster, "selector: a=b"),
        job(JobKind::Apply, Admin, WholeCluster, &apply).command("apply -f object.yaml --dry-run"),
    ]
}

#[test]
fn every_request_and_every_kind_of_job_has_a_case() {
    let cases = all();
    for request in Kind::ALL {
        let has_case = cases.iter().any(|case| case.request == *request);
        assert!(has_case, "add the request {request} to this table");
    }
    for kind in JobKind::ALL {
        let is_submitted = |case: &Case| {
            case.request == Kind::Submit && case.body.contains(&format!("kind: {kind},"))
        };
        assert!(
            cases.iter().any(is_submitted),
            "add a {kind} job to this table"
        );
    }
}
