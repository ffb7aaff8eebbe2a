package recorder

import (
	"errors"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// HasStatus says whether an error is an answer of the API's with some status.
func HasStatus(err error, status int) bool {
	answer, ok := errors.AsType[api.UnexpectedResponseError](err)
	return ok && answer.StatusCode() == status
}

// IsDenial says whether the token was refused. It goes by the text too, since older servers give that the status 500.
func IsDenial(err error) bool {
	return err != nil && (HasStatus(err, http.StatusForbidden) || strings.Contains(err.Error(), "ACL token") || strings.Contains(err.Error(), "Permission denied"))
}
