// Package apiserver runs a real kube-apiserver and etcd on loopback. It finds
// the two programs in $KUBEBUILDER_ASSETS, or else on the PATH.
package apiserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// Server is a running API server, with no controllers. Its clients are administrators.
type Server struct {
	Config  *rest.Config
	Core    *corev1.CoreV1Client
	Dynamic *dynamic.DynamicClient
	// Kubeconfig is the path of a file that holds Config.
	Kubeconfig string

	dir             string
	flags           []string
	etcd, apiserver *exec.Cmd
}

// Start starts a server. The flags are added to kube-apiserver's.
func Start(ctx context.Context, flags ...string) (*Server, error) {
	dir, err := os.MkdirTemp("", "apiserver")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := s.start(ctx, flags); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, flags []string) error {
	client, clientErr := FreeAddress()
	peer, peerErr := FreeAddress()
	secure, secureErr := FreeAddress()
	key, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	token, keyFile, tokenFile := rand.Text(), filepath.Join(s.dir, "key"), filepath.Join(s.dir, "tokens")
	err := errors.Join(clientErr, peerErr, secureErr, keyErr,
		os.WriteFile(keyFile, key, 0o600), os.WriteFile(tokenFile, []byte(token+",admin,admin,system:masters\n"), 0o600))
	if err != nil {
		return err
	}
	client, peer = "http://"+client, "http://"+peer
	s.etcd, err = s.spawn("etcd", "--data-dir="+filepath.Join(s.dir, "etcd"), "--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(secure)
	s.flags = append([]string{
		"--etcd-servers=" + client, "--cert-dir=" + s.dir, "--bind-address=" + host, "--secure-port=" + port, "--advertise-address=" + host,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24", "--token-auth-file=" + tokenFile, "--authorization-mode=RBAC",
		"--service-account-issuer=test", "--service-account-key-file=" + keyFile, "--service-account-signing-key-file=" + keyFile,
		"--disable-admission-plugins=ServiceAccount",
	}, flags...)
	s.Config = &rest.Config{
		Host: "https://" + secure, BearerToken: token, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(s.dir, "apiserver.crt")},
	}
	if err := s.Resume(ctx); err != nil {
		return err
	}
	if s.Core, err = corev1.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.Dynamic, err = dynamic.NewForConfig(s.Config); err != nil {
		return err
	}
	return WriteKubeconfig(s.Config, s.Kubeconfig)
}

// Kill ends kube-apiserver at once. etcd runs on.
func (s *Server) Kill() { end(s.apiserver) }

// Resume starts kube-apiserver, and returns when it is ready.
func (s *Server) Resume(ctx context.Context) (err error) {
	if s.apiserver, err = s.spawn("kube-apiserver", s.flags...); err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		var client *corev1.CoreV1Client
		if client, last = corev1.NewForConfig(s.Config); last == nil {
			last = errors.Join(
				client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(),
				client.RESTClient().Get().Resource("namespaces").Name("default").Do(ctx).Error())
		}
		return last == nil, nil
	})
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "kube-apiserver.log"))
		return fmt.Errorf("kube-apiserver is not ready: %w\n%s", last, log[max(len(log)-2000, 0):])
	}
	return nil
}

// Close ends both programs and removes their files.
func (s *Server) Close() {
	end(s.apiserver)
	end(s.etcd)
	os.RemoveAll(s.dir)
}

func (s *Server) spawn(name string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name))
	if err != nil {
		return nil, fmt.Errorf("%w; install etcd and kube-apiserver on the PATH, or name their directory in KUBEBUILDER_ASSETS", err)
	}
	log, err := os.Create(filepath.Join(s.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, cmd.Start()
}

func end(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process != nil {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
	}
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// WriteKubeconfig writes a client's server, CA, token and impersonated user to a file.
func WriteKubeconfig(config *rest.Config, path string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthority: config.CAFile, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: config.BearerToken, Impersonate: config.Impersonate.UserName}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
}
