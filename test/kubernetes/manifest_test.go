//go:build tools && linux

package kubernetes

import (
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

// spec has what the tests follow of a Service's or a StatefulSet's.
type spec struct {
	ClusterIP                string `yaml:"clusterIP"`
	PublishNotReadyAddresses bool   `yaml:"publishNotReadyAddresses"`
	Ports                    []struct {
		Name       string
		TargetPort string `yaml:"targetPort"`
	}

	Replicas            int
	ServiceName         string `yaml:"serviceName"`
	PodManagementPolicy string `yaml:"podManagementPolicy"`
	Template            struct {
		Spec struct{ Containers []container }
	}
}

type container struct {
	Args  []string
	Env   []variable
	Ports []struct {
		Name   string
		Number uint16 `yaml:"containerPort"`
	}
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct {
			Exec struct{ Command []string }
		} `yaml:"preStop"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type variable struct {
	Name, Value string
	From        struct {
		Field struct {
			Path string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
		Secret struct{ Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// readManifest returns the specs by kind and name, such as Service/siltmq.
func readManifest(t *testing.T) map[string]spec {
	file, err := os.Open("../../docs/guide/kubernetes.yaml")
	check(t, err)
	defer file.Close()
	specs := map[string]spec{}
	for decoder := yaml.NewDecoder(file); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     spec
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return specs
		}
		check(t, err)
		specs[object.Kind+"/"+object.Metadata.Name] = object.Spec
	}
}

// port returns the number of a named port, or zero.
func (c *container) port(name string) uint16 {
	for _, p := range c.Ports {
		if p.Name == name {
			return p.Number
		}
	}
	return 0
}

// setVariable edits the template for later pods.
func (c *container) setVariable(name, value string) {
	c.Env = slices.DeleteFunc(c.Env, func(v variable) bool { return v.Name == name })
	c.Env = append(c.Env, variable{Name: name, Value: value})
}
