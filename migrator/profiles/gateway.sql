-- A new store. Each engine fills in the names that start with a dollar sign.
-- Statements end with a semicolon at the end of a line.

CREATE TABLE migrations (id $marker PRIMARY KEY);

CREATE TABLE tenants (
    id text PRIMARY KEY, created_at $time, updated_at $time, slug text NOT NULL,
    name text NOT NULL, description text, active $int
);
CREATE UNIQUE INDEX idx_tenants_slug ON tenants (slug);

CREATE TABLE organizations (
    id text PRIMARY KEY, created_at $time, updated_at $time, tenant_id text NOT NULL,
    slug text NOT NULL, name text NOT NULL, description text, active $int,
    currency text NOT NULL DEFAULT 'USD', share_quota_equally $int DEFAULT 0
);
CREATE UNIQUE INDEX idx_org_tenant_slug ON organizations (tenant_id, slug);
CREATE INDEX idx_organizations_tenant_id ON organizations (tenant_id);

CREATE TABLE users (
    id text PRIMARY KEY, created_at $time, updated_at $time, tenant_id text NOT NULL,
    subject text, provider text, display_name text, email text, active $bool
);
CREATE UNIQUE INDEX idx_users_tenant_identity ON users (tenant_id, subject, provider);
CREATE UNIQUE INDEX idx_users_tenant_email_nonempty ON users (tenant_id, email) WHERE email <> '';
CREATE INDEX idx_users_tenant_id ON users (tenant_id);
CREATE INDEX idx_users_subject ON users (subject);
CREATE INDEX idx_users_provider ON users (provider);

CREATE TABLE user_roles (
    id $serial, created_at $time, user_id text, role text,
    CONSTRAINT fk_users_roles FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX user_role_index ON user_roles (user_id, role);

CREATE TABLE user_preferences (
    id $serial, user_id text UNIQUE, dark_mode $bool,
    CONSTRAINT fk_users_preferences FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
);
CREATE INDEX idx_user_preferences_user_id ON user_preferences (user_id);

CREATE TABLE applications (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text, name text,
    description text, active $bool
);
CREATE INDEX idx_applications_org_id ON applications (org_id);

CREATE TABLE auth_tokens (
    id text PRIMARY KEY, created_at $time, updated_at $time, owner_id text, application_id text,
    label text, value text UNIQUE, org_id text, expires_at $time,
    CONSTRAINT fk_users_auth_tokens FOREIGN KEY (owner_id) REFERENCES users (id) ON DELETE CASCADE,
    CONSTRAINT fk_applications_auth_tokens FOREIGN KEY (application_id)
        REFERENCES applications (id) ON DELETE CASCADE
);
CREATE INDEX idx_auth_tokens_org_id ON auth_tokens (org_id);
CREATE INDEX idx_auth_tokens_expires_at ON auth_tokens (expires_at);

CREATE TABLE memberships (
    id text PRIMARY KEY, created_at $time, user_id text NOT NULL, org_id text NOT NULL,
    CONSTRAINT fk_memberships_user FOREIGN KEY (user_id) REFERENCES users (id),
    CONSTRAINT fk_organizations_memberships FOREIGN KEY (org_id)
        REFERENCES organizations (id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX idx_memberships_user_org ON memberships (user_id, org_id);
CREATE INDEX idx_memberships_user_id ON memberships (user_id);
CREATE INDEX idx_memberships_org_id ON memberships (org_id);

CREATE TABLE roles (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text NOT NULL,
    name text NOT NULL, description text, builtin $bool NOT NULL DEFAULT false, builtin_kind text,
    CONSTRAINT fk_roles_org FOREIGN KEY (org_id) REFERENCES organizations (id)
);
CREATE UNIQUE INDEX role_org_name_index ON roles (org_id, name);
CREATE INDEX idx_roles_org_id ON roles (org_id);
CREATE INDEX idx_roles_builtin_kind ON roles (builtin_kind);

CREATE TABLE role_permissions (
    id $serial, role_id text NOT NULL, code text NOT NULL,
    CONSTRAINT fk_roles_permissions FOREIGN KEY (role_id) REFERENCES roles (id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX role_perm_index ON role_permissions (role_id, code);

CREATE TABLE role_models (
    id $serial, role_id text NOT NULL, model_id text NOT NULL, model_kind text NOT NULL,
    CONSTRAINT fk_roles_model_grants FOREIGN KEY (role_id) REFERENCES roles (id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX role_model_index ON role_models (role_id, model_id, model_kind);

CREATE TABLE membership_roles (
    membership_id text, role_id text, created_at $time,
    PRIMARY KEY (membership_id, role_id),
    CONSTRAINT fk_membership_roles_membership FOREIGN KEY (membership_id)
        REFERENCES memberships (id),
    CONSTRAINT fk_membership_roles_role FOREIGN KEY (role_id) REFERENCES roles (id)
);

CREATE TABLE application_roles (
    application_id text, role_id text, created_at $time,
    PRIMARY KEY (application_id, role_id)
);

CREATE TABLE providers (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text NOT NULL,
    name text NOT NULL, type text NOT NULL, base_url text, api_key text NOT NULL, active $int,
    currency text DEFAULT 'USD', cloud_tier $int DEFAULT 0, retry_config text,
    rate_limit_config text, billing_mode text DEFAULT 'payg', subscription_plan text,
    CONSTRAINT fk_organizations_providers FOREIGN KEY (org_id)
        REFERENCES organizations (id) ON DELETE CASCADE
);
CREATE INDEX idx_providers_org_id ON providers (org_id);

CREATE TABLE llm_models (
    id text PRIMARY KEY, created_at $time, updated_at $time, provider_id text,
    org_id text NOT NULL, proxy_name text NOT NULL, real_model text NOT NULL, description text,
    enabled $int, token_limit_config text, extra_body text,
    prompt_cost_per1_k_tokens $int DEFAULT 0, cached_prompt_cost_per1_k_tokens $int DEFAULT 0,
    completion_cost_per1_k_tokens $int DEFAULT 0, context_window $int DEFAULT 0,
    output_window $int DEFAULT 0, active_params $int DEFAULT 0, cap_tools $int DEFAULT 0,
    cap_vision $int DEFAULT 0, cap_reasoning $int DEFAULT 0, cap_audio $int DEFAULT 0,
    cap_embeddings $int DEFAULT 0, tokens_per_sec_low $float DEFAULT 0,
    tokens_per_sec_high $float DEFAULT 0,
    CONSTRAINT fk_organizations_llm_models FOREIGN KEY (org_id)
        REFERENCES organizations (id) ON DELETE CASCADE,
    CONSTRAINT fk_providers_llm_models FOREIGN KEY (provider_id)
        REFERENCES providers (id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX idx_org_proxy ON llm_models (org_id, proxy_name);
CREATE INDEX idx_llm_models_provider_id ON llm_models (provider_id);

CREATE TABLE virtual_models (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text NOT NULL,
    name text NOT NULL, description text, graph_json text DEFAULT '{}'
);
CREATE UNIQUE INDEX idx_org_name ON virtual_models (org_id, name);

CREATE TABLE personal_virtual_models (
    id text PRIMARY KEY, created_at $time, updated_at $time, user_id text NOT NULL,
    name text NOT NULL, description text, graph_json text DEFAULT '{}'
);
CREATE UNIQUE INDEX idx_pvm_user_name ON personal_virtual_models (user_id, name);

CREATE TABLE middlewares (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text NOT NULL,
    name text NOT NULL, description text, enabled $bool DEFAULT true, priority $int DEFAULT 0,
    applies_to_all $bool, targets_json text DEFAULT '[]', graph_json text DEFAULT '{}'
);
CREATE UNIQUE INDEX idx_mw_org_name ON middlewares (org_id, name);
CREATE INDEX idx_middlewares_org_id ON middlewares (org_id);

CREATE TABLE quota (
    id text PRIMARY KEY, created_at $time, updated_at $time, scope text NOT NULL,
    scope_id text NOT NULL, currency text NOT NULL DEFAULT 'USD', daily_budget $int,
    monthly_budget $int, yearly_budget $int
);
CREATE UNIQUE INDEX quota_scope_idx ON quota (scope, scope_id);

CREATE TABLE quota_usages (
    scope text, scope_id text, org_id text, currency text, day text, cost $int,
    PRIMARY KEY (scope, scope_id, org_id, currency, day)
);

CREATE TABLE usage_records (
    id text PRIMARY KEY, created_at $time, user_id text, application_id text,
    org_id text NOT NULL, provider_id text NOT NULL, model_id text NOT NULL,
    proxy_model_name text NOT NULL, resolved_model_name text, auth_token_id text, currency text,
    cost_source text, status text DEFAULT 'ok', prompt_tokens $int, cached_tokens $int,
    completion_tokens $int, total_tokens $int, cost $int, provider_cost $int,
    plan_covered $int DEFAULT 0
);
CREATE INDEX idx_usage_org_created ON usage_records (org_id, created_at);
CREATE INDEX idx_usage_user_org_created ON usage_records (user_id, org_id, created_at);
CREATE INDEX idx_usage_org_payg_cost ON usage_records (org_id, plan_covered, created_at, user_id, currency, cost);
CREATE INDEX idx_usage_org_prov_plan ON usage_records (org_id, provider_id, plan_covered, created_at, user_id);
CREATE INDEX idx_usage_org_prov_user ON usage_records (org_id, provider_id, plan_covered, user_id, created_at);
CREATE INDEX idx_usage_records_user_id ON usage_records (user_id);
CREATE INDEX idx_usage_records_application_id ON usage_records (application_id);
CREATE INDEX idx_usage_records_org_id ON usage_records (org_id);
CREATE INDEX idx_usage_records_provider_id ON usage_records (provider_id);
CREATE INDEX idx_usage_records_model_id ON usage_records (model_id);
CREATE INDEX idx_usage_records_auth_token_id ON usage_records (auth_token_id);
CREATE INDEX idx_usage_records_plan_covered ON usage_records (plan_covered);
CREATE INDEX idx_usage_records_status ON usage_records (status);

CREATE TABLE invite_tokens (
    id text PRIMARY KEY, created_at $time, org_id text NOT NULL, role text NOT NULL,
    invitee_email text, expires_at $time, max_uses $int, uses_count $int DEFAULT 0,
    created_by_user_id text NOT NULL, revoked_at $time,
    CONSTRAINT fk_invite_tokens_org FOREIGN KEY (org_id) REFERENCES organizations (id)
);
CREATE INDEX idx_invite_tokens_org_id ON invite_tokens (org_id);
CREATE INDEX idx_invite_tokens_invitee_email ON invite_tokens (invitee_email);

CREATE TABLE exchange_rates (
    from_currency text, to_currency text, rate $float NOT NULL, fetched_at $time NOT NULL,
    PRIMARY KEY (from_currency, to_currency)
);

CREATE TABLE plugin_node_secrets (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text NOT NULL,
    plugin_name text NOT NULL, node_id text NOT NULL, key text NOT NULL,
    value_encrypted text NOT NULL
);
CREATE UNIQUE INDEX idx_plugin_node_secret_scope_plugin_node_key ON plugin_node_secrets (org_id, plugin_name, node_id, key);
CREATE INDEX idx_plugin_node_secrets_org_id ON plugin_node_secrets (org_id);
CREATE INDEX idx_plugin_node_secrets_plugin_name ON plugin_node_secrets (plugin_name);

CREATE TABLE events (
    id text PRIMARY KEY, created_at $time, org_id text, user_id text, source text, type text,
    severity text, message text, attributes text, pinned $bool, incident_id text
);
CREATE INDEX idx_events_org_created ON events (org_id, created_at);
CREATE INDEX idx_events_org_type ON events (org_id, type);
CREATE INDEX idx_events_org_user ON events (org_id, user_id);
CREATE INDEX idx_events_source ON events (source);
CREATE INDEX idx_events_pinned ON events (pinned);
CREATE INDEX idx_events_incident_id ON events (incident_id);

CREATE TABLE alerts (
    id text PRIMARY KEY, created_at $time, updated_at $time, org_id text, owner_id text,
    scope text DEFAULT 'org', name text, description text, query text, aggregation text,
    window_seconds $int, comparator text, threshold $float, for_seconds $int, enabled $bool,
    state text, pending_since $time, last_evaluated_at $time
);
CREATE INDEX idx_alerts_org_id ON alerts (org_id);
CREATE INDEX idx_alerts_owner_id ON alerts (owner_id);
CREATE INDEX idx_alerts_scope ON alerts (scope);
CREATE INDEX idx_alerts_enabled ON alerts (enabled);

CREATE TABLE alert_incidents (
    id text PRIMARY KEY, alert_id text, org_id text, status text, started_at $time,
    resolved_at $time, peak_value $float
);
CREATE INDEX idx_alert_incidents_alert_id ON alert_incidents (alert_id);
CREATE INDEX idx_alert_incidents_org_id ON alert_incidents (org_id);
CREATE INDEX idx_alert_incidents_status ON alert_incidents (status);

CREATE TABLE event_settings (
    org_id text PRIMARY KEY, max_events $int, updated_at $time
);

INSERT INTO tenants (id, created_at, updated_at, slug, name, description, active)
VALUES ($uuid, $now, $now, 'default', 'Default', '', 1);
