package redact

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// settings lists the string fields of a job that hold a name or a setting, as Field or Type.Field. Any other field is
// free text, including those that a later Nomad adds.
var settings = strings.Fields(`
	ID ParentID Name Namespace Region Datacenters NodePool Type Status Driver Kind
	LTarget Operand RTarget Attribute SpreadTarget.Value
	Mode DelayFunction HealthCheck Reconcile Hook KillSignal
	VolumeRequest.Source AccessMode AttachmentMode Volume Destination PropagationMode
	Label HostNetwork Provider PortLabel AddressMode TaskName OnUpdate Protocol Method Cluster
	DestPath ChangeMode ChangeSignal Perms LeftDelim RightDelim
	Spec Specs SpecType TimeZone MetaRequired MetaOptional ParameterizedJobConfig.Payload ScalingPolicy.Target`)

// maxPlainLength keeps values such as "1" or "-c", which are too short to be secret.
const maxPlainLength = 3

// redactValue returns a digest of free text, unless the text is very short or comes from our own files. A text with "${"
// keeps that marker, so that the invariants can see that Nomad interpolates it.
func redactValue(text string) string {
	if len(text) <= maxPlainLength || IsOurs(text) {
		return text
	} else if strings.Contains(text, "${") {
		return "${" + digest(text) + "}"
	}
	return digest(text)
}

// Job returns a copy of a job with its free text redacted. It calls Hide on that text, and Allow on the names.
func (t *Text) Job(job *api.Job) *api.Job {
	clone := new(api.Job)
	text, _ := json.Marshal(job) // it has come from JSON
	_ = json.Unmarshal(text, clone)
	t.redact(reflect.ValueOf(clone), false)
	return clone
}

// redact changes v in place. isSetting is true if v's field is in settings.
func (t *Text) redact(v reflect.Value, isSetting bool) {
	switch v.Kind() {
	case reflect.String:
		if isSetting {
			t.Allow(v.String())
		} else if stored := redactValue(v.String()); stored != v.String() {
			t.Hide(v.String())
			v.SetString(stored)
		}
	case reflect.Pointer:
		t.redact(v.Elem(), isSetting)
	case reflect.Interface:
		t.redactAny(v)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				t.redact(value, slices.Contains(settings, field.Name) || slices.Contains(settings, v.Type().Name()+"."+field.Name))
			}
		}
	case reflect.Slice:
		if payload, ok := v.Interface().([]byte); ok && len(payload) > 0 {
			t.Hide(string(payload))
			v.SetBytes([]byte(digest(string(payload))))
			return
		}
		for i := range v.Len() {
			t.redact(v.Index(i), isSetting)
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			if t.Allow(name.String()); name.String() == "image" {
				t.Allow(fmt.Sprint(value))
			}
			v.SetMapIndex(name, t.redacted(value, isSetting))
		}
	}
}

// redactAny is for a driver's configuration, where a long number can be a secret too.
func (t *Text) redactAny(v reflect.Value) {
	if number, ok := v.Interface().(float64); ok && number > 99999 {
		v.Set(reflect.ValueOf(fmt.Sprintf("%.0f", number)))
	}
	if !v.IsNil() {
		v.Set(t.redacted(v.Elem(), false))
	}
}

// redacted is redact for a value that cannot be changed in place.
func (t *Text) redacted(v reflect.Value, isSetting bool) reflect.Value {
	changed := reflect.New(v.Type()).Elem()
	changed.Set(v)
	t.redact(changed, isSetting)
	return changed
}
