"""The only classes that a model file may hold, under the names that the format gives them.

The keys of `CLASSES` are part of the format and never change: when a class moves or is renamed,
only the place that its key leads to does. A field that is added later needs a default.
"""

_BY_MODULE = {
    "estimators.linear.least_squares": ["LinearRegression", "Ridge"],
    "estimators.linear.lasso": ["ElasticNet", "Lasso", "MultiTaskLasso"],
    "estimators.linear.lasso_cv": ["ElasticNetCV", "LassoCV"],
    "estimators.glm.logistic": ["LogisticRegression"],
    "estimators.glm.logistic_cv": ["LogisticRegressionCV"],
    "estimators.linear.sgd": ["Perceptron", "SGDClassifier", "SGDRegressor"],
    "estimators.linear.lms": ["LMSRegressor"],
    "estimators.mlp.estimators": ["MLPClassifier", "MLPRegressor"],
    "augment": ["Chain", "Flip", "Jitter", "Shift"],
    "network.model": ["Model"],
    "network.progress": ["Progress"],
    "network.trainer": ["Trainer"],
    "estimators.linear.ridge_cv": ["RidgeCV"],
    "diagnosis.records": ["Diagnosis", "Errors", "Finding", "LayerHealth"],
    "solvers.glm.separation": ["Separation"],
    "report.records": [
        "Calibration",
        "Coefficients",
        "Confusion",
        "Effect",
        "Evidence",
        "Importance",
        "Losses",
        "PenaltyPath",
        "Residuals",
    ],
    "tables.encode.encoder": ["Encoder"],
    "tables.encode.steps": ["Levels", "Number", "Product"],
    "tables.table": ["ColumnFormat", "Schema"],
    "trace.network": ["Network"],
    "evaluation.intervals": ["ErrorSizes"],
    "learners.predictors": ["Choice", "LinearPredictor", "TargetScale", "TuningPath"],
    "learners.ensemble.predictor": ["Member", "NetworkInputs", "NetworkPredictor"],
    "workflow.table_model": ["TableModel"],
}
CLASSES = {
    name: f"clearfit.{module}:{name}" for module, names in _BY_MODULE.items() for name in names
}
