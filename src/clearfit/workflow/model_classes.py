"""The only classes that a model file may hold, under the names that the format gives them.

The keys of `CLASSES` are part of the format and never change: when a class moves or is renamed,
only the place that its key leads to does. A field that is added later needs a default.
"""

_BY_MODULE = {
    "estimators.least_squares": ["LinearRegression", "Ridge"],
    "estimators.lasso": ["ElasticNet", "Lasso", "MultiTaskLasso"],
    "estimators.lasso_cv": ["ElasticNetCV", "LassoCV"],
    "estimators.logistic": ["LogisticRegression"],
    "estimators.logistic_cv": ["LogisticRegressionCV"],
    "estimators.sgd": ["Perceptron", "SGDClassifier", "SGDRegressor"],
    "estimators.lms": ["LMSRegressor"],
    "estimators.mlp": ["MLPClassifier", "MLPRegressor"],
    "augment": ["Chain", "Flip", "Jitter", "Shift"],
    "network.model": ["Model"],
    "network.progress": ["Progress"],
    "network.trainer": ["Trainer"],
    "estimators.ridge_cv": ["RidgeCV"],
    "diagnosis.records": ["Diagnosis", "Errors", "Finding", "LayerHealth"],
    "linear.separation": ["Separation"],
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
    "tables.encoder": ["Encoder"],
    "tables.steps": ["Levels", "Number", "Product"],
    "tables.table": ["ColumnFormat", "Schema"],
    "trace.network": ["Network"],
    "workflow.intervals": ["ErrorSizes"],
    "workflow.predictors": ["Choice", "LinearPredictor", "TargetScale", "TuningPath"],
    "workflow.recipe_predictor": ["Member", "NetworkInputs", "NetworkPredictor"],
    "workflow.table_model": ["TableModel"],
}
CLASSES = {
    name: f"clearfit.{module}:{name}" for module, names in _BY_MODULE.items() for name in names
}
