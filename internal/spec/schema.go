package spec

import (
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/utils/ptr"
)

// schema is the part of JSON Schema (draft 7) that describes a spec.
type schema struct {
	Dialect           string             `json:"$schema,omitempty"`
	Title             string             `json:"title,omitempty"`
	Description       string             `json:"description,omitempty"`
	Type              []string           `json:"type,omitempty"`
	Enum              []string           `json:"enum,omitempty"`
	Pattern           string             `json:"pattern,omitempty"`
	Minimum           *int               `json:"minimum,omitempty"`
	Maximum           *int               `json:"maximum,omitempty"`
	Items             *schema            `json:"items,omitempty"`
	Required          []string           `json:"required,omitempty"`
	Properties        map[string]*schema `json:"properties,omitempty"`
	PatternProperties map[string]*schema `json:"patternProperties,omitempty"`
	OtherKeys         *bool              `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of a spec, for editors. It covers form; the
// rules on meaning are in package check.
func Schema() ([]byte, error) {
	root := schemaOf(clusterType, "")
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "tidepool cluster spec"
	root.PatternProperties = map[string]*schema{"^" + extensionPrefix: {Description: "Ignored; a place for anchors."}}
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("write the schema: %w", err)
	}
	return append(text, '\n'), nil
}

func schemaOf(t reflect.Type, path string) *schema {
	switch {
	case choices[path] != nil:
		return &schema{Enum: choices[path]}
	case t == versionType:
		return &schema{Type: []string{"string", "number"}, Pattern: "^v?" + versionPattern.String()[1:]}
	case t == quantityType:
		return &schema{Type: []string{"string", "number"}, Pattern: quantityForm.String(), Minimum: ptr.To(0)}
	case t == durationType:
		return &schema{Type: []string{"string", "integer"}, Pattern: `^(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$`, Minimum: ptr.To(0), Maximum: ptr.To(0)}
	}
	switch t.Kind() {
	case reflect.Struct:
		s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, OtherKeys: ptr.To(false)}
		for _, f := range fieldsOf(t) {
			property := schemaOf(f.typ, join(path, f.key))
			property.Description, s.Properties[f.key] = f.doc, property
			if f.required {
				s.Required = append(s.Required, f.key)
			} else if property.Type != nil {
				property.Type = append(property.Type, "null")
			}
		}
		return s
	case reflect.Map:
		return &schema{Type: []string{"object"}, PatternProperties: map[string]*schema{"": schemaOf(t.Elem(), path+"[]")}}
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: schemaOf(t.Elem(), path+"[]")}
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Int, reflect.Float64:
		s := &schema{Type: []string{"number"}}
		if t.Kind() == reflect.Int {
			s.Type = []string{"integer"}
		}
		if path != signed {
			s.Minimum = ptr.To(0)
		}
		if path == share {
			s.Maximum = ptr.To(1)
		}
		return s
	}
	// Read takes any scalar as text, so that a zone 1 or a label true needs no quotes.
	return &schema{Type: []string{"string", "number", "boolean"}}
}
