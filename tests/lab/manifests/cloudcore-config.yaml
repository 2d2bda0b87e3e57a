# For the real cloudcore, which runs in the cluster's directory.
apiVersion: cloudcore.config.kubeedge.io/v1alpha1
kind: CloudCore
kubeAPIConfig:
  kubeConfig: "@DIRECTORY@/super-admin.conf"
modules:
  cloudHub:
    advertiseAddress: ["@ADDRESS@"]
    # These files do not exist, so cloudcore makes its own CA and ignores any on the machine.
    tlsCAFile: cloudcore/ca.crt
    tlsCAKeyFile: cloudcore/ca.key
    tlsCertFile: cloudcore/server.crt
    tlsPrivateKeyFile: cloudcore/server.key
    unixsocket:
      enable: false
  cloudStream:
    enable: true
    tlsStreamCAFile: pki/ca.crt
    tlsStreamCertFile: pki/apiserver.crt
    tlsStreamPrivateKeyFile: pki/apiserver.key
    tlsTunnelCAFile: cloudcore/ca.crt
    tlsTunnelCertFile: cloudcore/server.crt
    tlsTunnelPrivateKeyFile: cloudcore/server.key
  iptablesManager:
    enable: false
